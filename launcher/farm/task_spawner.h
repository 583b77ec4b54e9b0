#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/step_result.h"
#include "launcher/farm/host_slots.h"
#include "launcher/farm/running_task.h"

namespace ramify::farm {

// Starts an attempt's first process: a shell in one slot, or the launcher of a step.
class TaskSpawner {
 public:
  using Spawned = tl::expected<StartedTask, StepResult>;

  // Shells run in `processes`, or in cgroups of their own below it.
  TaskSpawner(const agent::HostPlan& plan, const proto::FarmSettings& settings,
              const HostSlots& slots, const cgroup::ProcessSet& processes);

  // A step has its slots in the order, and ignores this one.
  Spawned spawn(const proto::FarmOrder::Start& order, Slot slot);

 private:
  using Streams = std::array<int, 3>;

  Spawned spawn_shell(const proto::FarmOrder::Start& order, Slot slot, const Streams& streams);
  Spawned fork_launcher(const proto::FarmOrder::Start& order, const Streams& streams) const;
  const std::vector<std::string>& environment_of(Slot slot);

  const agent::HostPlan& plan_;
  const proto::FarmSettings& settings_;
  const HostSlots& slots_;
  const cgroup::ProcessSet& processes_;
  os::ProcessAttributes attributes_;
  Fd null_ = open_null();
  std::map<Slot, std::vector<std::string>> environments_;
};

}  // namespace ramify::farm
