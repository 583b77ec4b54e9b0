#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sched/resolved_request.h"

// Node selection: which nodes a request gets, and how many ranks go on each.
namespace ramify::sched {

// The ranks and resources that a job has on one node.
struct NodeAssignment {
  NodeId node;
  std::uint32_t ranks;
  Resources resources;
  const Partition* partition = nullptr;  // Its limits count these cores.

  bool operator==(const NodeAssignment&) const = default;
};

using Placement = std::vector<NodeAssignment>;  // In the order of the configuration file.

NodeSet nodes_of(const Inventory& inventory, const Placement& placement);

// How many ranks of a request fit on a node.
using Capacity = std::function<std::uint32_t(const ResolvedRequest&, NodeId)>;

// The nodes that the solver may choose from.
struct Candidates {
  NodeSet nodes;
  std::function<std::uint32_t(NodeId)> capacity;  // In ranks.

  // Set when planning ahead: these are taken first, and no more nodes than are needed.
  std::optional<NodeSet> first_choice;
  // If this is set, then of nodes with the same Weight those with the most free CPUs go first.
  std::function<std::uint32_t(NodeId)> free_cpus;
};

// Finds a placement whenever one exists. It prefers nodes of lower Weight.
std::optional<Placement> solve(const Inventory& inventory, const ResolvedRequest& resolved,
                               const Candidates& candidates);

// Whether solve() would succeed. This is faster than calling it.
bool is_solvable(const ResolvedRequest& resolved, const Candidates& candidates);

// The capacity of nodes that run nothing. The result refers to `inventory`.
Capacity idle_capacity(const Inventory& inventory);

}  // namespace ramify::sched
