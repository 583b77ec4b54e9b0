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
  };

  DynamicProcessServer(EventLoop& loop, overlay::OverlayNode& node, const spec::JobSpec& job_spec,
                       const spec::Allocation& allocation, const spec::InvocationContext& caller,
                       Worlds& worlds, Actions actions);

  void on_message(HostId from, std::string_view payload);
  void on_tree_linked();
  void on_subtree_advanced();
  // The step is ending.
  void stop();

 private:
  void report_slow_lookup(const proto::ProcessName& caller, const std::string& key) const;
  void arm_timer();

  overlay::OverlayNode& node_;
  const Worlds& worlds_;
  Actions actions_;
  Spawner spawner_;
  pmi::NameService names_;
  Timer next_update_;
  Timer next_tick_;
  bool stopped_ = false;
};

}  // namespace ramify::step
