#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sched/inventory.h"
#include "sched/messages.pb.h"
#include "sched/node_requirement.h"

namespace ramify::sched {

using Request = proto::ResourceRequest;

// Nodes that only the jobs which name the reservation may use, from `start` until `end`.
struct Reservation {
  std::string name;
  NodeSet nodes;
  Time start;
  Time end;
};

struct Quota {
  NodeSet nodes;
  std::uint32_t count;
};

// A request in the terms of one inventory, ready for the search.
struct ResolvedRequest {
  Request request;
  const Partition* partition = nullptr;
  TimeLimit time_limit;

  NodeRequirement per_node;
  std::uint32_t ranks = 0;  // In all. If 0, every node gets shape.least_ranks.
  std::uint32_t min_nodes = 1;
  std::uint32_t max_nodes = 1;
  bool wants_max_nodes = false;
  bool fills_nodes = false;  // Rather than spreading its ranks evenly.

  NodeSet required;
  std::vector<NodeSet> pools;  // All its nodes come from one of these.
  std::vector<Quota> quotas;   // Each node serves at most one.
  NodeSet eligible;            // The pools together.

  std::unique_ptr<ResolvedRequest> preferred;

  // If it has any, they are what is searched for, and the rest only sums them up.
  std::vector<ResolvedRequest> components;
};

// One requirement, and the nodes that are left after it and all before it.
struct FilterStep {
  std::string requirement;
  std::uint32_t left;
};

// Refuses a request that is malformed, or that the idle cluster could not run.
Result<ResolvedRequest> resolve_request(const Inventory& inventory, const Request& request,
                                        std::span<const Reservation> reservations = {});

// Of a list such as "short,long", leaves the first partition that could run the request.
void normalize_request(const Inventory& inventory, Request& request,
                       std::span<const Reservation> reservations = {});

// How a request's requirements narrow the nodes down. Empty if it is malformed or has components.
std::vector<FilterStep> list_filters(const Inventory& inventory, const Request& request,
                                     std::span<const Reservation> reservations);

// "8 ranks on 2 to 4 nodes".
std::string describe_need(const ResolvedRequest& resolved);

// A line for each, indented.
std::string format_filters(std::span<const FilterStep> filters);

}  // namespace ramify::sched
