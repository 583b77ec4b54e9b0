#include "launcher/controller/bootstrap_planner.h"

namespace ramify::controller {

void BootstrapPlanner::want(NodeId node, bool is_local) {
  if (!wanted_.insert(node).second) return;
  (is_local ? for_controller_ : for_anyone_).push_back(node);
  assign();
}

void BootstrapPlanner::add_helper(NodeId helper) {
  assigned_.try_emplace(helper);
  assign();
}

void BootstrapPlanner::remove_helper(NodeId helper) {
  const auto gone = assigned_.extract(helper);
  if (!gone) return;
  for_controller_.insert(for_controller_.end(), gone.mapped().begin(), gone.mapped().end());
  assign();
}

bool BootstrapPlanner::on_result(Helper helper, NodeId node, bool succeeded) {
  const auto assigned = assigned_.find(helper);
  if (assigned == assigned_.end() || assigned->second.erase(node) == 0) return false;
  const bool is_final = succeeded || !helper;
  if (is_final) {
    wanted_.erase(node);
  } else {
    for_controller_.push_back(node);
  }
  assign();
  return is_final;
}

void BootstrapPlanner::assign() {
  const auto draw = [&](std::deque<NodeId>& waiting, Helper helper, std::set<NodeId>& assigned) {
    for (; !waiting.empty() && assigned.size() < fanout; waiting.pop_front()) {
      assigned.insert(waiting.front());
      start_(helper, waiting.front());
    }
  };
  draw(for_controller_, std::nullopt, assigned_[std::nullopt]);
  for (auto each = assigned_.begin(); each != assigned_.end() && !for_anyone_.empty(); ++each)
    draw(for_anyone_, each->first, each->second);
}

}  // namespace ramify::controller
