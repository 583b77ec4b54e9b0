#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sched/inventory.h"
#include "sched/node_requirement.h"

namespace ramify::sched {

// Nodes that only the jobs which name the reservation may use, from `start` until `end`.
struct Reservation {
  std::string name;
  NodeSet nodes;
  Time start;
  Time end;
};

// A feature count, such as "gpu*2": the job needs `count` of `nodes`.
struct Quota {
  NodeSet nodes;
  std::uint32_t count;
};

// A request with its names and defaults resolved against one inventory: the solver's input.
struct ResolvedRequest {
  Request request;
  const Partition* partition = nullptr;
  TimeLimit time_limit;
  TimeLimit overtime = Duration();
  bool is_in_down_partition = false;

  NodeRequirement per_node;
  std::uint32_t ranks = 0;  // The total. If it is 0, each node gets --ntasks-per-node, or one.
  std::uint32_t min_nodes = 1;
  std::uint32_t max_nodes = 1;
  bool wants_max_nodes = false;  // Take as many nodes of the range as are free.
  bool fills_nodes = false;      // Fill each node in turn, rather than spread the ranks.

  NodeSet required;            // From --nodelist.
  std::vector<NodeSet> pools;  // One per alternative of "[a|b]". One pool gives all nodes.
  std::vector<Quota> quotas;   // Each node counts toward at most one.
  NodeSet eligible;            // The union of the pools.

  std::unique_ptr<ResolvedRequest> preferred;  // The same request with --prefer required.

  // For a heterogeneous job the solver places these, and the fields above only summarize them.
  std::vector<ResolvedRequest> components;

  // How long the job may really run, with OverTimeLimit.
  TimeLimit run_limit() const {
    return time_limit && overtime ? TimeLimit(*time_limit + *overtime) : std::nullopt;
  }
};

// One requirement, and how many nodes meet both it and all earlier ones.
struct FilterStep {
  std::string requirement;
  std::uint32_t left;
};

// Refuses a request that is malformed, or that the idle cluster could not run.
Result<ResolvedRequest> resolve_request(const Inventory& inventory, const Request& request,
                                        std::span<const Reservation> reservations = {});

// Refuses a new job in a partition that is draining. Those already queued there may still run.
Status check_admission(const ResolvedRequest& resolved);

// Replaces a list of partitions, such as "short,long", by the first that could run the request, and
// a partition that accepts no jobs by its Alternate.
void normalize_request(const Inventory& inventory, Request& request,
                       std::span<const Reservation> reservations = {});

// Lists how each requirement narrows the nodes. Empty for a malformed or heterogeneous request.
std::vector<FilterStep> list_filters(const Inventory& inventory, const Request& request,
                                     std::span<const Reservation> reservations);

// Returns text such as "8 ranks on 2 to 4 nodes", or "2 ranks, and apart from that 4 nodes".
std::string describe_need(const ResolvedRequest& resolved);

// Returns an indented line for each step.
std::string format_filters(std::span<const FilterStep> filters);

}  // namespace ramify::sched
