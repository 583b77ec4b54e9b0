#pragma once

// A task of ranks is an ordinary step. Its launcher is a fork of the farm's agent on its first
// host, and the farm's agents start its agents as node daemons would. So it costs no login.

#include <optional>
#include <set>

#include "base/os/signals.h"
#include "cgroup/cgroup.h"
#include "launcher/farm/host_slots.h"
#include "launcher/overlay/launch_listener.h"

namespace ramify::farm {

// The body of that launcher. Returns the task's exit status.
int run_task_step(const agent::HostPlan& plan, const proto::FarmSettings& settings,
                  const proto::FarmOrder::Start& order);

// Starts an agent on this host for each task's launcher that asks, in the slots that its plan
// names.
class AgentStarter {
 public:
  struct Context {
    os::Signals& signals;
    const agent::HostPlan& plan;
    const HostSlots& slots;
    std::optional<cgroup::Cgroup> cgroup;  // If the farm has one, those of the steps are below it.
  };

  AgentStarter(EventLoop& loop, Context context);

  Result<proto::FarmEndpoint> listen(const std::string& secret);

 private:
  Status on_request(const proto::LaunchRequest& request, const Fd& connection);
  agent::LocalResources resolve(const proto::ResourceSet& resources) const;

  EventLoop& loop_;
  Context context_;
  std::optional<overlay::LaunchListener> listener_;
  std::set<std::uint64_t> seen_;
  std::uint64_t started_ = 0;
};

}  // namespace ramify::farm
