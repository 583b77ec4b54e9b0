#pragma once

#include <optional>

#include "sched/solver.h"

// Heterogeneous jobs, which have several components. Such a job is one entry of the queue, and is
// placed whole or not at all, so two of them cannot deadlock by each holding a part.
namespace ramify::sched {

inline constexpr std::size_t max_components = 128;

// The job's time limit is the shortest of its components' limits.
Result<ResolvedRequest> resolve_components(const Inventory& inventory, const Request& request,
                                           std::span<const Reservation> reservations);

// A placement for each component, with no node in two of them. The search is not exact: it places
// the components one by one, in several orders.
std::optional<std::vector<Placement>> solve_disjoint(const Inventory& inventory,
                                                     const ResolvedRequest& resolved,
                                                     const NodeSet& nodes,
                                                     const Capacity& capacity);

// Whether a job, with or without components, could be placed on `nodes`.
bool fits(const Inventory& inventory, const ResolvedRequest& resolved, const NodeSet& nodes,
          const Capacity& capacity);

}  // namespace ramify::sched
