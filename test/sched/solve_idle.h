#pragma once

#include "sched/solver.h"

namespace ramify::sched {

// Places a request on `nodes` as if they ran nothing.
inline std::optional<Placement> solve_idle(const Inventory& inventory,
                                           const ResolvedRequest& resolved, const NodeSet& nodes) {
  const Capacity idle = idle_capacity(inventory);
  return solve(inventory, resolved, {nodes, [&](NodeId node) { return idle(resolved, node); }});
}

}  // namespace ramify::sched
