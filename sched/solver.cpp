#include "sched/solver.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/layout.h"

// The sets of nodes that can serve a request's quotas, padded to any one size, are the bases of a
// matroid. So a greedy choice finds one if there is one, and a greedy choice among the roomiest
// nodes first finds the one with the most room. No search ever backtracks.
namespace ramify::sched {
namespace {

// A bipartite matching of nodes to quotas. It takes nodes as they are offered, and reassigns
// earlier ones to make room.
class Matching {
 public:
  explicit Matching(std::span<const Quota> quotas) : quotas_(quotas), assigned_(quotas.size()) {
    for (const Quota& quota : quotas) lacking_.push_back(quota.count);
    missing_ = total_of(lacking_);
    find_wanted();
  }

  bool is_complete() const { return missing_ == 0; }

  // A quick test that rules out most nodes.
  bool may_want(NodeId node) const { return wanted_ && wanted_->contains(node); }

  // Returns whether the node brings the quotas nearer to being met.
  bool try_add(NodeId node) {
    QuotaMask mask = 0;
    for (std::size_t i = 0; i < quotas_.size(); ++i) {
      mask |= QuotaMask{quotas_[i].nodes.contains(node)} << i;
    }
    QuotaMask tried = saturated_;
    if (assign(mask, tried)) {
      --missing_;
      return true;
    }
    if (std::exchange(saturated_, tried) != tried) find_wanted();
    return false;
  }

 private:
  using QuotaMask = std::uint64_t;  // A bit for each quota that a node could serve.

  void find_wanted() {
    wanted_.reset();
    for (std::size_t i = 0; i < quotas_.size(); ++i) {
      if ((saturated_ >> i & 1U) == 0) {
        wanted_ = wanted_ ? *wanted_ | quotas_[i].nodes : quotas_[i].nodes;
      }
    }
  }

  bool assign(QuotaMask mask, QuotaMask& tried) {
    const QuotaMask untried = mask & ~tried;
    tried |= untried;
    for (QuotaMask rest = untried; rest != 0; rest &= rest - 1) {
      if (const int quota = std::countr_zero(rest); lacking_[quota] > 0) {
        --lacking_[quota];
        ++assigned_[quota][mask];
        return true;
      }
    }
    for (QuotaMask rest = untried; rest != 0; rest &= rest - 1) {
      auto& assigned = assigned_[std::countr_zero(rest)];
      for (auto other = assigned.begin(); other != assigned.end(); ++other) {
        if (!assign(other->first, tried)) continue;
        if (--other->second == 0) assigned.erase(other);
        ++assigned[mask];
        return true;
      }
    }
    return false;
  }

  std::span<const Quota> quotas_;
  std::vector<std::map<QuotaMask, std::uint32_t>> assigned_;  // By quota.
  std::vector<std::uint32_t> lacking_;
  std::uint64_t missing_ = 0;
  QuotaMask saturated_ = 0;        // Full quotas whose nodes can serve only other full ones.
  std::optional<NodeSet> wanted_;  // The nodes of the other quotas.
};

// The choice of nodes from one pool. "Room" is the number of ranks that fit on a node.
class Search {
 public:
  enum class Goal { any, lightest };

  Search(const ResolvedRequest& resolved, const Candidates& candidates, NodeSet pool)
      : resolved_(resolved), candidates_(candidates), pool_(std::move(pool)) {}

  // Nodes are tried in `order`, if that is given.
  std::optional<NodeSet> run(Goal goal, std::span<const NodeId> order = {}) const {
    if (pool_.size() < resolved_.min_nodes || !(resolved_.required - pool_).empty()) {
      return std::nullopt;
    }
    const std::optional<NodeSet>& first = candidates_.first_choice;
    const auto lightest_first = [&](const auto& visit) {
      for (const NodeId node : first ? pool_&* first : NodeSet()) {
        if (!visit(node)) return;
      }
      for (const NodeId node : pool_) {
        if (!(first && first->contains(node)) && !visit(node)) return;
      }
    };
    const auto as_ordered = [&](const auto& visit) {
      for (const NodeId node : order) {
        if (pool_.contains(node) && !visit(node)) return;
      }
    };
    Choice choice = order.empty() ? choose(lightest_first) : choose(as_ordered);
    return choice.others_may_do ? choose_roomiest(goal) : std::move(choice.nodes);
  }

 private:
  using ByRoom = std::map<std::uint32_t, std::vector<NodeId>, std::greater<>>;

  struct Choice {
    std::optional<NodeSet> nodes;
    bool others_may_do = false;  // As many nodes as allowed were chosen, but they lack room.
  };

  // `order` calls its argument with one node after another, for as long as that returns true.
  template <class Order>
  Choice choose(const Order& order) const {
    NodeSet chosen = resolved_.required;
    std::uint32_t count = 0;
    std::uint64_t room = 0;
    const auto take = [&](NodeId node) {
      chosen.insert(node);
      ++count;
      room += candidates_.capacity(node);
    };
    const auto is_open = [&](NodeId node) {
      return !chosen.contains(node) && candidates_.capacity(node) > 0;
    };
    const auto is_enough = [&] { return count >= resolved_.min_nodes && room >= resolved_.ranks; };
    const bool wants_most = resolved_.wants_max_nodes && !candidates_.first_choice;
    const auto wants_more = [&] {
      return count < resolved_.max_nodes && (wants_most || !is_enough());
    };

    Matching matching(resolved_.quotas);
    for (const NodeId node : resolved_.required) {
      if (candidates_.capacity(node) == 0) return {};
      matching.try_add(node);
      take(node);
    }
    order([&](NodeId node) {
      if (matching.may_want(node) && !matching.is_complete() && is_open(node) &&
          matching.try_add(node))
        take(node);
      return !matching.is_complete();
    });
    if (!matching.is_complete() || count > resolved_.max_nodes) return {};
    order([&](NodeId node) {
      if (wants_more() && is_open(node)) take(node);
      return wants_more();
    });
    if (is_enough()) return {std::move(chosen)};
    return {.others_may_do = count == resolved_.max_nodes};
  }

  std::optional<NodeSet> choose_below(const ByRoom& by_room, std::uint32_t bound) const {
    const auto roomiest_first = [&](const auto& visit) {
      for (const auto& [room, nodes] : by_room) {
        for (const NodeId node : nodes) {
          if (number(node) >= bound) break;
          if (!visit(node)) return;
        }
      }
    };
    return choose(roomiest_first).nodes;
  }

  // The nodes of lowest Weight had too little room. Bisects for the lowest Weight that suffices.
  std::optional<NodeSet> choose_roomiest(Goal goal) const {
    ByRoom by_room;
    std::uint32_t bound = 0;
    for (const NodeId node : pool_) {
      if (const std::uint32_t room = candidates_.capacity(node)) by_room[room].push_back(node);
      bound = number(node) + 1;
    }
    std::optional<NodeSet> best = choose_below(by_room, bound);
    if (!best || goal == Goal::any) return best;
    for (std::uint32_t step = std::bit_floor(bound); step > 0; step /= 2) {
      if (step >= bound) continue;
      if (auto lighter = choose_below(by_room, bound - step)) {
        best = std::move(lighter);
        bound -= step;
      }
    }
    return best;
  }

  const ResolvedRequest& resolved_;
  const Candidates& candidates_;
  NodeSet pool_;
};

std::vector<NodeId> least_loaded_first(const Inventory& inventory, const Candidates& candidates) {
  if (!candidates.free_cpus) return {};
  std::vector<std::tuple<std::uint32_t, std::int64_t, NodeId>> keyed;
  for (const NodeId node : candidates.nodes)
    keyed.emplace_back(inventory[node].weight, -std::int64_t{candidates.free_cpus(node)}, node);
  std::ranges::sort(keyed);
  std::vector<NodeId> nodes;
  nodes.reserve(keyed.size());
  for (const auto& [weight, load, node] : keyed) nodes.push_back(node);
  return nodes;
}

Placement distribute_ranks(const Inventory& inventory, const ResolvedRequest& resolved,
                           const Candidates& candidates, const NodeSet& chosen) {
  const std::vector<NodeId> nodes = inventory.in_file_order(chosen);
  // Every node gets one rank before the rest are distributed.
  std::vector<std::uint32_t> more;
  more.reserve(nodes.size());
  for (const NodeId node : nodes) more.push_back(candidates.capacity(node) - 1);
  if (resolved.ranks > 0) {
    const auto rest = static_cast<std::uint32_t>(resolved.ranks - nodes.size());
    more = resolved.fills_nodes ? fill_in_order(rest, std::move(more))
                                : distribute_round_robin(rest, more);
  }
  Placement placement;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const std::uint32_t ranks = more[i] + 1;
    const Resources cost = resolved.per_node.cost(inventory[nodes[i]], ranks, nodes.size() - 1 - i);
    placement.push_back({nodes[i], ranks, cost, resolved.partition});
  }
  return placement;
}

}  // namespace

NodeSet nodes_of(const Inventory& inventory, const Placement& placement) {
  NodeSet nodes = inventory.none();
  for (const NodeAssignment& assignment : placement) nodes.insert(assignment.node);
  return nodes;
}

std::optional<Placement> solve(const Inventory& inventory, const ResolvedRequest& resolved,
                               const Candidates& candidates) {
  if (resolved.preferred) {
    if (auto placement = solve(inventory, *resolved.preferred, candidates)) return placement;
  }

  // The best pool gives the most nodes of a range, and then the lowest Weight.
  using Cost = std::pair<std::uint32_t, std::uint32_t>;
  const Cost ideal{0, inventory[NodeId{0}].weight};
  std::optional<NodeSet> best;
  Cost best_cost;
  const std::vector<NodeId> order = least_loaded_first(inventory, candidates);
  for (const NodeSet& pool : resolved.pools) {
    auto chosen =
        Search(resolved, candidates, pool & candidates.nodes).run(Search::Goal::lightest, order);
    if (!chosen) continue;
    Cost cost{resolved.wants_max_nodes ? resolved.max_nodes - chosen->size() : 0, 0};
    for (const NodeId node : *chosen) cost.second = inventory[node].weight;
    if (!best || cost < best_cost) {
      std::tie(best, best_cost) = std::pair(std::move(chosen), cost);
    }
    if (best_cost == ideal) break;
  }
  return best ? std::optional(distribute_ranks(inventory, resolved, candidates, *best))
              : std::nullopt;
}

bool is_solvable(const ResolvedRequest& resolved, const Candidates& candidates) {
  return std::ranges::any_of(resolved.pools, [&](const NodeSet& pool) {
    return Search(resolved, candidates, pool & candidates.nodes).run(Search::Goal::any).has_value();
  });
}

Capacity idle_capacity(const Inventory& inventory) {
  return [&inventory](const ResolvedRequest& resolved, NodeId node) {
    return resolved.per_node.capacity(inventory[node], inventory[node].total);
  };
}

}  // namespace ramify::sched
