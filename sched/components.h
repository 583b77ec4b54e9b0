#pragma once

#include <functional>
#include <optional>

#include "sched/solver.h"

// Heterogeneous jobs, which have several components. Such a job is one entry of the queue, and is
// placed whole or not at all, so two of them cannot deadlock by each holding a part.
namespace ramify::sched {

inline constexpr std::size_t max_components = 128;

// How many ranks of a component fit on a node.
using ComponentCapacity = std::function<std::uint32_t(const ResolvedRequest&, NodeId)>;

// The job's time limit is the shortest of its components' limits.
Result<ResolvedRequest> resolve_components(const Inventory& inventory, const Request& request,
                                           std::span<const Reservation> reservations);

// A placement for each component, with no node in two of them. The search is not exact: it places
// the components one by one, in several orders.
std::optional<std::vector<Placement>> solve_disjoint(const Inventory& inventory,
                                                     const ResolvedRequest& resolved,
                                                     const NodeSet& nodes,
                                                     const ComponentCapacity& capacity);

// Whether solve_disjoint would succeed if `nodes` were idle.
bool fits_disjoint(const Inventory& inventory, const ResolvedRequest& resolved,
                   const NodeSet& nodes);

// "2 ranks, and apart from that 4 nodes".
std::string describe_components(const ResolvedRequest& resolved);

}  // namespace ramify::sched
