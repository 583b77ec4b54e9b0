#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "sched/node_set.h"

namespace ramify::controller {

// Decides who starts which node's daemon. Each daemon that registers helps to start the rest, so
// they spread as a tree. It does no I/O.
class BootstrapPlanner {
 public:
  using NodeId = sched::NodeId;
  using Helper = std::optional<NodeId>;  // Unset for the controller.

  static constexpr std::size_t fanout = 16;

  // `start` must not call back before it returns.
  explicit BootstrapPlanner(std::function<void(Helper, NodeId)> start) : start_(std::move(start)) {}

  // Only the controller starts the nodes that are on its own machine.
  void want(NodeId node, bool is_local);
  void add_helper(NodeId helper);
  void remove_helper(NodeId helper);

  // Returns whether the result is final. If a helper fails, the controller tries, since it may be
  // the only one that can log in.
  bool on_result(Helper helper, NodeId node, bool succeeded);

  const std::set<NodeId>& wanted() const { return wanted_; }

 private:
  void assign();

  std::function<void(Helper, NodeId)> start_;
  std::set<NodeId> wanted_;
  std::deque<NodeId> for_anyone_;
  std::deque<NodeId> for_controller_;
  std::map<Helper, std::set<NodeId>> assigned_{{std::nullopt, {}}};
};

}  // namespace ramify::controller
