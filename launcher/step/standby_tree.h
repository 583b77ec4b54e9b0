#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/overlay/children.h"
#include "launcher/spec/plan.h"

namespace ramify::step {

// The launcher's end of a tree of standby agents: one on each host that a step may use and that
// only a login reaches. They last through all attempts and start each one's agents. So a restart
// costs no login, and a spare is known to be ready.
class StandbyTree {
 public:
  struct Events {
    Callback on_ready;  // Every host stands by, or is lost.
    std::function<void(const std::string& host, const StepResult& why)> on_host_lost;
  };

  // The hosts that need one. There may be none.
  static std::vector<spec::Node> hosts_for(const spec::JobSpec& job_spec,
                                           const spec::Allocation& allocation,
                                           const spec::Placement& placement,
                                           const spec::InvocationContext& caller);

  StandbyTree(EventLoop& loop, os::Signals& signals, const spec::JobSpec& job_spec,
              spec::Allocation allocation, const spec::InvocationContext& caller, Events events);

  // A host that its parent reaches only through the remote shell has none.
  const std::map<std::string, proto::NodeEndpoint>& endpoints() const { return endpoints_; }
  const std::string& secret() const { return plan_.tree().standby_secret(); }

  void broadcast(const proto::AgentCommand& command) { node_.broadcast(command); }
  // `done` runs when the hosts are clean, or have been given up on.
  void shut_down(Callback done);

 private:
  overlay::OverlayNode::Actions node_actions();
  void on_state(overlay::SubtreeState state);
  void disconnect();

  std::vector<std::string> host_names_;
  spec::OptionNames option_names_;
  proto::LaunchPlan plan_;
  Events events_;
  overlay::OverlayNode node_;
  overlay::Children children_;
  std::map<std::string, proto::NodeEndpoint> endpoints_;
  Timer timer_;
  bool is_ending_ = false;
  Callback done_;
};

}  // namespace ramify::step
