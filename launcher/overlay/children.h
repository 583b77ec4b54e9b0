#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/os/signals.h"
#include "launcher/overlay/launch_method.h"
#include "launcher/overlay/overlay_node.h"

namespace ramify::overlay {

// The processes, sockets and timers through which the launcher or an agent runs its child agents.
class Children {
 public:
  Children(EventLoop& loop, os::Signals& signals, OverlayNode& node,
           const tree::net::Secret& secret, const proto::LaunchPlan& plan);
  ~Children();

  void add_world(const proto::LaunchPlan& plan);
  // An agent sets this to the number of agents from itself up to the launcher.
  void set_depth(std::uint32_t depth) { depth_ = depth; }
  // Later children get this secret. A node daemon takes a second request with the same one for a
  // replay.
  void set_secret(const tree::net::Secret& secret) { secret_ = secret; }

  void start(tree::Neighbour id, Range subtree);
  void cancel(tree::Neighbour id);
  void disconnect(tree::Neighbour id);
  void set_deadline(OverlayNode::AckedCommand acked, Duration time);

  // `done` runs when their processes have exited, which they do when their hosts are clean.
  void disconnect_all(Callback done);
  // The processes that launch methods have started, such as ssh.
  std::set<pid_t> launch_pids() const;

  // From now on a keeper on this machine is a fork that calls `run_keeper`, where that is safe.
  void fork_keepers(int (*run_keeper)()) { run_keeper_ = run_keeper; }

 private:
  class Child;
  struct World {
    proto::LaunchPlan plan;  // Without what only the ranks need.
    std::vector<std::string> host_names;
  };

  const World& world_of(Range subtree) const;
  tree::net::BootstrapRequest request_for(Range subtree) const;
  void finish_if_all_gone();

  EventLoop& loop_;
  os::Signals& signals_;
  OverlayNode& node_;
  tree::net::Secret secret_;
  std::map<HostId, World> worlds_;  // By first host.
  std::uint32_t depth_ = 0;
  std::map<tree::Neighbour, std::unique_ptr<Child>> children_;
  std::map<OverlayNode::AckedCommand, Timer> deadlines_;
  Timer exit_timer_{loop_};
  Callback done_;
  int (*run_keeper_)() = nullptr;
};

// The actions by which a node runs its children. `children` is called only when they are needed, so
// the Children may be made after their node.
OverlayNode::Actions actions_for(const std::function<Children&()>& children);

}  // namespace ramify::overlay
