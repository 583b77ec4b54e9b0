#include <algorithm>
#include <map>
#include <set>

#include "sched/pass.h"

namespace ramify::sched {
namespace {

// From this start time on, the node has room for `capacity` of the job's ranks.
struct Change {
  Time start;
  NodeId node;
  std::uint32_t capacity;
};

// Running totals of the nodes' capacities. They rule out most start times without the solver.
class CapacityTotals {
 public:
  explicit CapacityTotals(const ResolvedRequest& resolved)
      : resolved_(resolved), in_quota_(resolved.quotas.size()) {}

  void change(NodeId node, std::uint32_t from, std::uint32_t to) {
    if (from > 0 && --nodes_by_room_[from] == 0) nodes_by_room_.erase(from);
    if (to > 0) ++nodes_by_room_[to];
    const int gain = static_cast<int>(to > 0) - static_cast<int>(from > 0);
    nodes_ += gain;
    if (resolved_.required.contains(node)) required_missing_ -= gain;
    for (std::size_t i = 0; i < in_quota_.size(); ++i) {
      if (resolved_.quotas[i].nodes.contains(node)) in_quota_[i] += gain;
    }
  }

  bool may_suffice() const {
    if (nodes_ < resolved_.min_nodes || required_missing_ > 0) return false;
    for (std::size_t i = 0; i < in_quota_.size(); ++i) {
      if (in_quota_[i] < resolved_.quotas[i].count) return false;
    }
    std::uint64_t room = 0;
    std::uint32_t allowed = resolved_.max_nodes;
    for (const auto& [each, nodes] : nodes_by_room_) {
      room += std::uint64_t{each} * std::min(nodes, allowed);
      allowed -= std::min(nodes, allowed);
    }
    return room >= resolved_.ranks;
  }

 private:
  const ResolvedRequest& resolved_;
  std::map<std::uint32_t, std::uint32_t, std::greater<>> nodes_by_room_;
  std::vector<std::uint32_t> in_quota_;
  std::uint32_t nodes_ = 0;
  std::uint32_t required_missing_ = resolved_.required.size();
};

// Sweeps the job's start forward in time, and calls the solver where the totals may suffice.
class StartTimeSearch {
 public:
  StartTimeSearch(const Pass& pass, const ResolvedRequest& resolved)
      : input_(pass.input()),
        pass_(pass),
        resolved_(resolved),
        own_(pass.reservation_of(resolved)),
        first_(own_ ? std::max(own_->start, input_.now) : input_.now),
        room_(input_.inventory.size()) {}

  void improve(Decision& best, const NodeSet& pool) {
    std::vector<Change> changes;
    const Time latest = std::min(best.start, own_ ? own_->end : never);
    for (const NodeId node : pool) add_changes(node, latest, changes);
    std::ranges::sort(changes, {}, &Change::start);

    CapacityTotals totals(resolved_);
    for (auto next = changes.begin(); next != changes.end();) {
      const auto batch = next;
      for (; next != changes.end() && next->start == batch->start; ++next) {
        totals.change(next->node, std::exchange(room_[number(next->node)], next->capacity),
                      next->capacity);
      }
      if (batch->start == input_.now || !totals.may_suffice()) continue;
      if (auto placement = search(pool, {batch, next})) {
        best = {.start = batch->start,
                .end = pass_.end_of(resolved_, batch->start),
                .placement = std::move(*placement)};
        return;
      }
    }
  }

 private:
  // Nodes that have only just come free are preferred, which leaves idle ones for backfill.
  std::optional<Placement> search(const NodeSet& pool, std::span<const Change> latest) const {
    Candidates candidates{pool, [&](NodeId node) { return room_[number(node)]; },
                          input_.inventory.none()};
    for (const Change& change : latest) candidates.first_choice->insert(change.node);
    return solve(input_.inventory, resolved_, candidates);
  }

  // A node's room changes when the job's start, or its end, crosses a boundary.
  void add_changes(NodeId node, Time latest, std::vector<Change>& changes) {
    starts_.assign({first_});
    const TimeLimit limit = resolved_.run_limit();
    const auto add = [&](Time boundary) {
      starts_.push_back(boundary);
      if (limit && boundary != never) {
        starts_.push_back(boundary - *limit + Duration(1));
      }
    };
    for (const AvailabilityProfile::Period& period : pass_.profile().periods(node))
      add(period.from);
    closed_.clear();
    for (const Reservation& reservation : input_.reservations) {
      if (own_ || !reservation.nodes.contains(node)) continue;
      closed_.push_back(&reservation);
      add(reservation.start);
      add(reservation.end);
    }
    std::erase_if(starts_, [&](Time start) { return start < first_ || start >= latest; });
    std::ranges::sort(starts_);

    std::uint32_t before = room_[number(node)] = 0;
    for (const Time start : starts_) {
      const std::uint32_t room = room_from(node, start);
      if (std::exchange(before, room) != room) changes.push_back({start, node, room});
    }
  }

  std::uint32_t room_from(NodeId node, Time start) const {
    const Time end = pass_.end_of(resolved_, start);
    const auto overlaps = [&](const Reservation* other) {
      return other->start < end && start < other->end;
    };
    return std::ranges::any_of(closed_, overlaps) ? 0 : pass_.capacity(resolved_, node, start, end);
  }

  const SchedulerInput& input_;
  const Pass& pass_;
  const ResolvedRequest& resolved_;
  const Reservation* own_;
  Time first_;
  std::vector<std::uint32_t> room_;  // By node.
  std::vector<Time> starts_;         // This and closed_ are scratch space for add_changes().
  std::vector<const Reservation*> closed_;
};

// Tries each time at which room may grow, from the first at which every component fits by itself.
Decision earliest_joint_start(const Pass& pass, const ResolvedRequest& resolved,
                              const NodeSet& usable) {
  Time earliest = pass.input().now + Duration(1);
  for (const ResolvedRequest& component : resolved.components) {
    if (pass.can_start_now(component)) continue;
    earliest = std::max(earliest, earliest_start(pass, component, usable).start);
  }
  std::set<Time> starts;
  for (const NodeId node : usable) {
    for (const AvailabilityProfile::Period& period : pass.profile().periods(node))
      starts.insert(period.from);
  }
  for (const Reservation& reservation : pass.input().reservations)
    starts.insert({reservation.start, reservation.end});
  starts.erase(never);
  for (auto start = starts.lower_bound(earliest); start != starts.end(); ++start) {
    if (Decision decision = pass.place(resolved, usable, *start); decision.start != never)
      return decision;
  }
  return {};
}

}  // namespace

Decision earliest_start(const Pass& pass, const ResolvedRequest& resolved, const NodeSet& usable) {
  if (!resolved.components.empty()) return earliest_joint_start(pass, resolved, usable);
  StartTimeSearch start_search(pass, resolved);
  Decision best;
  for (const NodeSet& pool : resolved.pools) start_search.improve(best, pool & usable);
  return best;
}

}  // namespace ramify::sched
