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

  // Later children belong to this plan's world.
  void set_plan(const proto::LaunchPlan& plan);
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

  void finish_if_all_gone();

  EventLoop& loop_;
  os::Signals& signals_;
  OverlayNode& node_;
  tree::net::Secret secret_;
  proto::LaunchPlan plan_;
  std::vector<std::string> host_names_;
  std::map<tree::Neighbour, std::unique_ptr<Child>> children_;
  std::map<OverlayNode::AckedCommand, Timer> deadlines_;
  Timer exit_timer_{loop_};
  Callback done_;
  int (*run_keeper_)() = nullptr;
};

}  // namespace ramify::overlay
