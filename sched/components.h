#pragma once

#include <functional>
#include <optional>

#include "sched/solver.h"

// Jobs of several components. Such a job is one entry of the queue, and is placed whole or not at
// all, so no two of them can each hold what the other waits for.
namespace ramify::sched {

inline constexpr std::size_t max_components = 128;

// Its time limit is the shortest of theirs.
Result<ResolvedRequest> resolve_components(const Inventory& inventory, const Request& request,
                                           std::span<const Reservation> reservations);

// A placement for each component, with no node in two of them. The search is not exact: it serves
// the components one by one, in several orders.
std::optional<std::vector<Placement>> solve_disjoint(const Inventory& inventory,
                                                     const ResolvedRequest& resolved,
                                                     const NodeSet& nodes,
                                                     const std::function<Resources(NodeId)>& free);

// Whether it would find one if those nodes ran nothing.
bool fits_disjoint(const Inventory& inventory, const ResolvedRequest& resolved,
                   const NodeSet& nodes);

// "2 ranks, and apart from that 4 nodes".
std::string describe_components(const ResolvedRequest& resolved);

}  // namespace ramify::sched
