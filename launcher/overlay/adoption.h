#pragma once

// How long the two sides of an adoption wait for each other, and what an agent of a tree that heals
// does without its parent. There is no I/O here.

#include <algorithm>
#include <optional>

#include "base/duration.h"
#include "launcher/spec/messages.pb.h"
#include "tree/net/mux.h"

namespace ramify::overlay {

// The time that the launcher has to reach the child of a lost host. It must allow for a login.
inline Duration adoption_timeout(const proto::LaunchPlan::Tree& tree) {
  constexpr Duration min_timeout{5000};
  const Duration timeout = std::max(Duration(tree.link_timeout_ms()), min_timeout);
  const Duration start_timeout(tree.start_timeout_ms());
  return start_timeout > Duration::zero() ? std::min(timeout, start_timeout) : timeout;
}

// How long an agent lasts without word from a parent. Each of the `depth` agents above it may fall
// silent in turn, just before it would have reported the loss, and the launcher then tries each.
inline Duration orphan_timeout(const proto::LaunchPlan::Tree& tree, std::uint32_t depth) {
  constexpr Duration report_delay{1000};
  const Duration link_timeout(tree.link_timeout_ms());
  return depth == 0 ? link_timeout : depth * (link_timeout + adoption_timeout(tree) + report_delay);
}

enum class OrphanAction {
  await_adoption,
  end_alone,  // Its children are left to the launcher.
  end_with_children,
};

struct ParentLoss {
  std::optional<tree::net::Farewell> farewell;
  bool is_silent = false;  // For the whole orphan timeout. Otherwise the link has closed.
  bool parent_is_launcher = false;
};

inline OrphanAction decide(const ParentLoss& loss) {
  if (loss.farewell == tree::net::Farewell::step_ended) return OrphanAction::end_with_children;
  if (loss.farewell || loss.is_silent) return OrphanAction::end_alone;
  return loss.parent_is_launcher ? OrphanAction::end_with_children : OrphanAction::await_adoption;
}

}  // namespace ramify::overlay
