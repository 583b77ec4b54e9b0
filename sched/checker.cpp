#include "sched/checker.h"

#include <algorithm>
#include <set>

#include "base/host_list.h"
#include "base/text.h"
#include "sched/constraint.h"

namespace ramify::sched {
namespace {

using Nodes = std::vector<const Node*>;

bool holds_of(const Term& term, const Node& node) {
  if (term.parts.empty()) return std::ranges::count(node.features, term.text) > 0;
  bool so_far = true;
  for (const Term& part : term.parts) {
    so_far = part.after_or ? so_far || holds_of(part, node) : so_far && holds_of(part, node);
  }
  return so_far;
}

// Adds one node to a bipartite matching of nodes to counts, by Kuhn's algorithm.
bool assign_to_count(const Node& node, std::span<const Count> counts, std::vector<Nodes>& assigned,
                     std::vector<bool>& visited) {
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (assigned[i].size() < counts[i].nodes && holds_of(counts[i].term, node)) {
      assigned[i].push_back(&node);
      return true;
    }
  }
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (visited[i] || !holds_of(counts[i].term, node)) continue;
    visited[i] = true;
    for (const Node*& occupant : assigned[i]) {
      if (assign_to_count(*occupant, counts, assigned, visited)) {
        occupant = &node;
        return true;
      }
    }
  }
  return false;
}

Status check_counts(std::span<const Count> counts, const Nodes& nodes) {
  std::vector<Nodes> assigned(counts.size());
  std::vector<bool> visited(counts.size());
  for (const Node* node : nodes) {
    const auto matches = [&](const Count& count) { return holds_of(count.term, *node); };
    if (counts.size() > 1 && std::ranges::none_of(counts, matches)) {
      return fail("{} matches no counted term", node->name);
    }
    if (assign_to_count(*node, counts, assigned, visited)) visited.assign(counts.size(), false);
  }
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (assigned[i].size() < counts[i].nodes) {
      return fail("too few nodes have {}", counts[i].term.text);
    }
  }
  return {};
}

Status check_features(const Constraint& constraint, const Nodes& nodes) {
  const auto holds_of_all = [&](const Term& term) {
    return std::ranges::all_of(nodes, [&](const Node* node) { return holds_of(term, *node); });
  };
  for (const Term& term : constraint.every) {
    if (!holds_of_all(term)) return fail("not every node has {}", term.text);
  }
  for (const std::vector<Term>& choice : constraint.choices) {
    if (std::ranges::none_of(choice, holds_of_all)) return fail("the nodes share no alternative");
  }
  return check_counts(constraint.counts, nodes);
}

Status check_hosts(const Request& request, const Nodes& nodes) {
  std::set<std::string> names;
  for (const Node* node : nodes) {
    if (!names.insert(lowercase(node->name)).second) return fail("{} appears twice", node->name);
  }
  for (const bool wanted : {true, false}) {
    const std::string& list = wanted ? request.required_hosts() : request.excluded_hosts();
    for (const std::string& name : expand_hosts(list).value_or(std::vector<std::string>())) {
      if (names.contains(lowercase(name)) == wanted) continue;
      return fail("{} is {}", name, wanted ? "missing" : "excluded");
    }
  }
  const std::size_t most = std::max(request.min_nodes(), request.max_nodes());
  if (names.empty() || names.size() < request.min_nodes() || (most > 0 && names.size() > most)) {
    return fail("it has {}", count_of(names.size(), "node"));
  }
  return {};
}

bool is_free(const Node& node, const Resources& given, const Resources& free) {
  const bool has_cores = given.shared ? given.cores <= node.total.cores &&
                                            (free.shared || free.cores == node.total.cores)
                                      : given.cores <= free.cores && !free.shared;
  return has_cores && given.gpus <= free.gpus && given.memory <= free.memory &&
         (given.gpu_ids & ~free.gpu_ids) == 0;
}

// The solver only counts GPUs. Until they are chosen, enough of each type must be free.
bool has_gpu_types(const Request& request, const Node& node, std::uint64_t count,
                   const Resources& given, const Resources& free) {
  const Resources& among = given.gpu_ids != 0 ? given : free;
  return node.count_gpus(among, request.gpu_type()) >= count &&
         std::ranges::all_of(request.typed_gpus(), [&](const Request::Gres& some) {
           return node.count_gpus(among, some.name()) >= some.amount();
         });
}

Status check_partition(const Request& request, const Partition& partition, const Node& node,
                       const NodeAssignment& assignment) {
  const Resources& given = assignment.resources;
  const auto is_within = [&](std::uint64_t max_cpus, std::uint32_t units) {
    return max_cpus == 0 || given.cores <= (max_cpus + node.threads - 1) / node.threads * units;
  };
  const Selection::Unit unit = partition.selection.unit;
  const bool is_whole = given.cores == node.total.cores;
  const bool may_share = partition.jobs_per_core > 1 && !request.exclusive() &&
                         (partition.forces_sharing || request.shares());
  const std::initializer_list<std::pair<bool, const char*>> rules{
      {given.shared == may_share && (is_whole || !partition.exclusive), "OverSubscribe"},
      {is_whole || unit != Selection::Unit::node, "SelectType"},
      {is_whole || unit != Selection::Unit::socket ||
           given.cores % std::max(node.total.cores / node.sockets, 1U) == 0,
       "CR_Socket"},
      {is_within(partition.max_cpus_per_node, 1), "MaxCPUsPerNode"},
      {is_within(partition.max_cpus_per_socket, node.sockets), "MaxCPUsPerSocket"},
      {partition.max_ranks_per_node == 0 || assignment.ranks <= partition.max_ranks_per_node,
       "MaxTasksPerNode"}};
  for (const auto& [is_kept, key] : rules) {
    if (!is_kept) return fail("on {} it does not obey {}", node.name, key);
  }
  return {};
}

Status check_assignment(const Request& request, const Partition& partition, const Node& node,
                        const NodeAssignment& assignment, Resources free) {
  const Resources& given = assignment.resources;
  if (!is_free(node, given, free)) return fail("{} has less free than it is given", node.name);
  const bool counts_memory = partition.selection.counts_memory;
  const std::uint64_t memory = counts_memory ? given.memory : node.total.memory;
  const std::uint64_t ranks = assignment.ranks;
  const std::uint64_t cpus = std::uint64_t{given.cores} * node.threads;
  const std::uint64_t cpus_used = ranks * std::max(request.cpus_per_rank(), 1U);
  const bool may_get_fewer = request.nodes_with_fewer_gpus() > 0 && request.gpus_per_node() > 1;
  const auto gpus_used = std::max<std::uint64_t>(request.gpus_per_node() - (may_get_fewer ? 1 : 0),
                                                 ranks * request.gpus_per_rank());
  const std::uint32_t each = request.ranks_per_node();
  const bool is_whole = given.cores == node.total.cores;
  const auto is_within = [&](std::uint64_t used, std::uint64_t units, std::uint32_t max_each) {
    return max_each == 0 || used <= units * max_each || (request.oversubscribe() && is_whole);
  };
  const std::initializer_list<std::pair<bool, const char*>> rules{
      {request.ranks() > 0 ? ranks > 0 && (each == 0 || ranks <= each)
                           : ranks == std::max(each, 1U),
       "ranks"},
      {cpus >= cpus_used || (request.oversubscribe() && is_whole), "CPUs"},
      {cpus >= request.min_cpus(), "CPUs"},
      {is_whole || !request.exclusive(), "cores"},
      {is_within(ranks, given.cores, request.ranks_per_core()) &&
           is_within(cpus_used, given.cores, request.threads_per_core()),
       "cores"},
      {is_within(ranks, node.sockets, request.ranks_per_socket()) &&
           node.sockets >= request.min_sockets() &&
           node.cores() >= std::uint64_t{node.sockets} * request.min_cores_per_socket(),
       "sockets"},
      {std::ranges::all_of(
           request.gres(),
           [&](const auto& wanted) { return node.has_gres(wanted.name(), wanted.amount()); }),
       "generic resources"},
      {memory >= request.memory_per_node(), "memory"},
      {!counts_memory ||
           memory / std::max<std::uint64_t>(std::min(cpus, cpus_used), 1) >=
               request.memory_per_cpu() ||
           (request.oversubscribe() && is_whole),
       "memory"},
      {given.gpus >= gpus_used, "GPUs"},
      {gpus_used == 0 || memory / gpus_used >= request.memory_per_gpu(), "memory"},
      {has_gpu_types(request, node, gpus_used, given, free), "GPUs"}};
  for (const auto& [is_kept, what] : rules) {
    if (!is_kept) return fail("on {} it does not get the {} that it asked for", node.name, what);
  }
  return check_partition(request, partition, node, assignment);
}

Status check_all(const Inventory& inventory, const Request& request, const Placement& placement,
                 const FreeResources& free_on) {
  const auto partition = inventory.partition(request.partition());
  if (!partition) return fail(partition.error());
  Nodes nodes;
  std::uint64_t ranks = 0;
  for (const NodeAssignment& assignment : placement) {
    const Node& node = *nodes.emplace_back(&inventory[assignment.node]);
    const std::optional<Resources> free = free_on(assignment.node);
    if (!free || !(*partition)->nodes.contains(assignment.node)) {
      return fail("it may not use {}", node.name);
    }
    if (Status kept = check_assignment(request, **partition, node, assignment, *free); !kept)
      return kept;
    ranks += assignment.ranks;
  }
  if (request.ranks() > 0 && ranks != request.ranks()) {
    return fail("it has {}", count_of(ranks, "rank"));
  }
  const auto has_fewer = [&](const NodeAssignment& each) {
    return each.resources.gpus < request.gpus_per_node();
  };
  if (std::ranges::count_if(placement, has_fewer) > request.nodes_with_fewer_gpus())
    return fail("it has too few GPUs");
  if (nodes.size() < (*partition)->min_nodes || nodes.size() > (*partition)->max_nodes) {
    return fail("its partition does not allow {}", count_of(nodes.size(), "node"));
  }
  return check_hosts(request, nodes)
      .and_then([&] { return parse_constraint(request.constraint()); })
      .and_then([&](const Constraint& constraint) { return check_features(constraint, nodes); });
}

}  // namespace

Status check_placement(const Inventory& inventory, const Request& request,
                       const Placement& placement, const FreeResources& free_on) {
  const Status checked = check_all(inventory, request, placement, free_on);
  if (checked) return {};
  return fail(
      "the scheduler's placement was not used, because {}. This is a bug in Ramify: please report "
      "it",
      checked.error().message);
}

}  // namespace ramify::sched
