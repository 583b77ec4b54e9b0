#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "launcher/spec/job_spec.h"
#include "launcher/spec/placement.h"
#include "pmi/world.h"

namespace ramify::step {

// Both are by node name.
using CpuCounts = std::map<std::string, std::uint32_t>;
using HeldResources = std::map<std::string, proto::ResourceSet>;

// The nodes on which a step may spawn, and how many ranks of its worlds run on each.
class SpawnSlots {
 public:
  SpawnSlots(spec::Allocation allocation, std::string own_name);

  const spec::Allocation& allocation() const { return allocation_; }
  std::optional<std::uint32_t> find(const std::string& name) const;
  // The ranks on each node. Slots whose CPUs are known to be another step's count as ranks.
  Counts load() const;

  // In a cluster, a job's steps share its CPUs. This gives the counts to ask the controller for
  // before the placement can start, and on_granted() takes the answer.
  CpuCounts cpus_to_request(const spec::Placement& placement) const;
  void on_granted(const CpuCounts& wanted, const HeldResources& held);
  // Returns whether any request fell short, and forgets it, since other steps may end.
  bool reset_shortages();

  // From the info key 'host' of one program, which may be empty.
  Result<spec::Distribution> distribution_for(std::string_view hosts) const;

  void occupy(const pmi::World& world) { change_load(world, 1); }
  void release(const pmi::World& world) { change_load(world, -1); }
  // The most ranks that run on any one machine of the world's.
  std::uint32_t heaviest_load(const pmi::World& world) const;

 private:
  struct NodeCpus {
    std::string name;  // As the controller knows the node.
    std::uint32_t of_job = 0;
    std::uint32_t held = 0;
    bool is_short = false;  // Other steps hold the rest.
  };

  void change_load(const pmi::World& world, int sign);

  spec::Allocation allocation_;
  std::string own_name_;
  std::unordered_map<std::string, std::uint32_t> by_lowercase_name_;
  Counts load_;
  std::vector<NodeCpus> cpus_;
};

}  // namespace ramify::step
