#pragma once

#include "base/event_loop.h"
#include "launcher/overlay/overlay_node.h"
#include "launcher/step/spawner.h"
#include "pmi/name_service.h"

namespace ramify::step {

// Serves the spawn, publish and lookup requests that agents forward to the launcher.
class DynamicProcessServer {
 public:
  struct Actions {
    std::function<void(const proto::LaunchPlan&)> on_world_added;
    std::function<void(const std::string& message)> print;
    std::function<void(const CpuCounts&, std::function<void(HeldResources)>)> grow_step;
  };

  DynamicProcessServer(EventLoop& loop, overlay::OverlayNode& node, const spec::JobSpec& job_spec,
                       const spec::Allocation& allocation, const spec::InvocationContext& caller,
                       Worlds& worlds, Actions actions);

  void on_message(HostId from, std::string_view payload);
  void on_tree_linked();
  // Updates after the current event, since that may call back into the OverlayNode.
  void schedule_update(TimePoint time = Clock::now());
  // The step is ending.
  void stop() {
    spawner_.stop();
    next_update_.reset();
  }

 private:
  void report_slow_lookup(const proto::ProcessName& caller, const std::string& key) const;
  void request_cpus(const CpuCounts& wanted);

  overlay::OverlayNode& node_;
  const Worlds& worlds_;
  Actions actions_;
  Spawner spawner_;
  pmi::NameService names_;
  std::optional<Timer> next_update_;  // Unset once the step is ending.
};

}  // namespace ramify::step
