#pragma once

#include <map>
#include <optional>

#include "launcher/overlay/child.h"

namespace ramify::overlay {

// The agents that the launcher, or an agent, has started.
class Children {
 public:
  Children(EventLoop& loop, os::Signals& signals, OverlayNode& node,
           const tree::net::Secret& secret, const proto::LaunchPlan& plan);

  // The children from now on are of this plan's world.
  void set_plan(const proto::LaunchPlan& plan);

  void start(tree::Neighbour id, Range subtree);
  void cancel(tree::Neighbour id);
  void disconnect(tree::Neighbour id) { children_.at(id).disconnect(); }
  void set_deadline(OverlayNode::AckedCommand acked, Duration time);

  // `done` runs when their starters have exited, which they do when their hosts are clean.
  void disconnect_all(Callback done);
  std::set<pid_t> starter_pids() const;

 private:
  void finish_if_all_gone();

  Child::Context context_;
  tree::net::Secret secret_;
  LaunchTargets targets_;
  std::map<tree::Neighbour, Child> children_;
  std::map<OverlayNode::AckedCommand, Timer> deadlines_;
  Timer exit_timer_;
  Callback done_;
};

}  // namespace ramify::overlay
