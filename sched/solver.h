#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sched/resolved_request.h"

namespace ramify::sched {

// What a job has of one node.
struct NodeAssignment {
  NodeId node;
  std::uint32_t ranks;
  Resources resources;

  bool operator==(const NodeAssignment&) const = default;
};

using Placement = std::vector<NodeAssignment>;  // In the order of the file.

struct Candidates {
  NodeSet nodes;
  std::function<std::uint32_t(NodeId)> capacity;  // In ranks.

  // Set when planning ahead: these are taken first, and no more nodes than are needed.
  std::optional<NodeSet> first_choice;
};

// Exact: it finds a placement if there is one. Lighter nodes come first.
std::optional<Placement> solve(const Inventory& inventory, const ResolvedRequest& resolved,
                               const Candidates& candidates);

// Whether `solve` would find one, which is quicker to tell.
bool is_solvable(const ResolvedRequest& resolved, const Candidates& candidates);

// All of these nodes, as if they ran nothing. It refers to the inventory and the demand.
Candidates idle_candidates(const Inventory& inventory, const ResolvedRequest& resolved,
                           NodeSet nodes);

std::optional<Placement> solve_idle(const Inventory& inventory, const ResolvedRequest& resolved,
                                    const NodeSet& nodes);

}  // namespace ramify::sched
