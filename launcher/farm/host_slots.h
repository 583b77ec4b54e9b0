#pragma once

#include <string>
#include <vector>

#include "launcher/agent/rank_bindings.h"
#include "launcher/farm/task.h"

namespace ramify::farm {

// What a farm may use of one host.
struct HostCapacity {
  std::uint32_t cpus = 0;
  bool are_cpus_stated = false;  // By the allocation. Otherwise the host has counted them.
  std::uint64_t memory = 0;
  std::uint32_t gpus = 0;
  std::uint32_t gpus_per_rank = 0;
};

// How many ranks fit at once. If none does, the error says what is lacking.
Result<std::uint32_t> count_slots(const HostCapacity& host, const proto::FarmSettings& settings);

// Divides this host into equal slots, each with the CPUs and GPUs for one rank. They never change,
// so starting a task decides nothing.
class HostSlots {
 public:
  HostSlots(const agent::HostPlan& plan, const proto::FarmSettings& settings)
      : plan_(plan), settings_(settings) {}

  Status prepare(const agent::Reporter& reporter);

  std::uint32_t size() const { return size_; }
  const cgroup::affinity::RankBinding& binding_of(Slot slot) const {
    return bindings_.of(number(slot));
  }
  // The caller's variables as they apply to this host, with only these slots' GPUs visible.
  std::vector<std::string> environment_of(const SlotSet& slots) const;

 private:
  Result<HostCapacity> measure();

  const agent::HostPlan& plan_;
  const proto::FarmSettings& settings_;
  cgroup::affinity::Machine machine_;  // Known only if tasks have GPUs.
  agent::RankBindings bindings_;
  std::uint32_t size_ = 0;
};

}  // namespace ramify::farm
