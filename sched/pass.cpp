#include "sched/pass.h"

#include <algorithm>

#include "sched/components.h"

namespace ramify::sched {

Pass::Pass(const SchedulerInput& input, PassMode mode)
    : input_(input),
      inventory_(input.inventory),
      mode_(mode),
      now_(input.now),
      profile_(inventory_, now_),
      reserved_forever_(inventory_.none()),
      blocked_(inventory_.none()) {
  for (const RunningJob& job : input.running) {
    // A job that is past its limit is being killed, so its nodes will be free in a moment.
    const Time end = std::clamp<Time>(job.end, now_ + Duration(1), now_ + horizon);
    for (const NodeAssignment& held : *job.placement) {
      profile_.book(held.node, held.resources, now_, end);
      count_in_partition(held, now_, end);
    }
    next_release_ = std::min(next_release_, end);
  }
  for (const Reservation& reservation : input.reservations) {
    if (reservation.start <= now_ && reservation.end == never) {
      reserved_forever_ |= reservation.nodes;
    }
    if (reservation.end > now_) next_release_ = std::min(next_release_, reservation.end);
  }
  available_ = (inventory_.all() - input.unavailable).where([&](NodeId node) {
    return profile_.periods(node).front().free.cores > 0;
  });
}

std::optional<Reason> Pass::known_reason(const PendingJob& job) const {
  if (job.resolved->is_in_down_partition) return Reason::partition_down;
  if (const auto throttle = input_.throttles.find(job.array); throttle != input_.throttles.end()) {
    const auto booked = booked_tasks_.find(job.array);
    if (throttle->second == (booked == booked_tasks_.end() ? 0 : booked->second))
      return Reason::throttle;
  }
  const auto same = unplanned_.find(job.resolved);
  return same == unplanned_.end() ? std::nullopt : std::optional(same->second);
}

bool Pass::may_start_now(const ResolvedRequest& smallest, const ResolvedRequest& shortest) const {
  return place(smallest, available_, now_, end_of(shortest, now_)).start != never;
}

bool Pass::can_leave_out(const ResolvedRequest& smallest, const ResolvedRequest& shortest) const {
  NodeSet usable = smallest.eligible - input_.unavailable;
  if (!reservation_of(smallest)) usable -= reserved_forever_;
  return smallest.is_in_down_partition || !fits_when_idle(smallest, usable) ||
         (has_blocked_all(shortest, usable) && !may_start_now(smallest, shortest));
}

// Whether the job is beyond the backfill depth, and all the nodes that it could use are blocked.
bool Pass::has_blocked_all(const ResolvedRequest& resolved, const NodeSet& usable) const {
  return planned_ == input_.backfill_depth && next_release_ >= blocked_from_ &&
         (usable - blocked_ - reserved_against(resolved, now_, end_of(resolved, now_))).empty();
}

Decision Pass::decide(const PendingJob& job) {
  if (const auto reason = known_reason(job)) return {*reason};
  Decision decision = place(*job.resolved, available_, now_);
  if (decision.start == never) decision = backfill_reserve(job);
  if (decision.start == never) {
    unplanned_.emplace(job.resolved, decision.reason);
  } else {
    if (job.previous && can_keep(*job.resolved, *job.previous, decision)) {
      decision.placement = job.previous->placement;
      decision.by_component = job.previous->by_component;
    }
    book(job, decision);
    if (input_.throttles.contains(job.array)) ++booked_tasks_[job.array];
  }
  return decision;
}

Decision Pass::place(const ResolvedRequest& resolved, const NodeSet& nodes, Time start,
                     Time end) const {
  Decision decision{.start = start, .end = end};
  NodeSet open = nodes & resolved.eligible;
  if (decision.end > blocked_from_) open -= blocked_;
  if (!input_.reservations.empty()) open -= reserved_against(resolved, start, decision.end);
  if (open.empty() || resolved.is_in_down_partition) return {};
  const auto room = [&](const ResolvedRequest& each, NodeId node) {
    return capacity(each, node, start, decision.end);
  };
  if (resolved.components.empty()) {
    auto placement = place_on(resolved, std::move(open), start, decision.end);
    if (placement) decision.placement = std::move(*placement);
  } else if (auto placements = solve_disjoint(inventory_, resolved, open, room)) {
    for (const Placement& each : decision.by_component = std::move(*placements))
      decision.placement.insert(decision.placement.end(), each.begin(), each.end());
  }
  return decision.placement.empty() ? Decision() : std::move(decision);
}

// A job that shares cores takes idle ones if it can, and otherwise the least loaded nodes.
std::optional<Placement> Pass::place_on(const ResolvedRequest& resolved, NodeSet nodes, Time start,
                                        Time until) const {
  std::uint32_t jobs_per_core = 1;
  Candidates candidates{std::move(nodes), [&](NodeId node) {
                          return capacity(resolved, node, start, until, jobs_per_core);
                        }};
  const auto free_cpus = [&](NodeId node) {
    std::uint32_t cores = profile_.free(node, start, until).cores * jobs_per_core;
    if (resolved.per_node.shares())
      cores -= std::min(cores, cores_used(resolved.partition, node, start, until));
    return cores * inventory_[node].threads;
  };
  if (resolved.partition->selection.least_loaded) candidates.free_cpus = free_cpus;
  auto placement = solve(inventory_, resolved, candidates);
  if (placement || !resolved.per_node.shares()) return placement;
  jobs_per_core = resolved.per_node.jobs_per_core();
  candidates.free_cpus = free_cpus;
  return solve(inventory_, resolved, candidates);
}

bool Pass::fits_when_idle(const ResolvedRequest& resolved, const NodeSet& nodes) const {
  return nodes == resolved.eligible || fits(inventory_, resolved, nodes, idle_capacity(inventory_));
}

// Plans a later start for a job. A job that is blocked by down or drained nodes, or by an endless
// reservation, gets no backfill reservation.
Decision Pass::backfill_reserve(const PendingJob& job) {
  const ResolvedRequest& resolved = *job.resolved;
  NodeSet usable = resolved.eligible - input_.unavailable;
  if (mode_ == PassMode::starts_only && has_blocked_all(resolved, usable))
    return {Reason::priority};
  if (!fits_when_idle(resolved, usable)) return {Reason::unavailable_nodes};
  if (!reservation_of(resolved) && !(usable & reserved_forever_).empty()) {
    usable -= reserved_forever_;
    if (!fits_when_idle(resolved, usable)) return {Reason::reservation};
  }

  Decision decision;
  if (planned_ < input_.backfill_depth) {
    ++planned_;
    decision = earliest_start(*this, resolved, usable);
  } else {
    block_nodes(job.id, resolved, usable);
  }
  decision.reason =
      mode_ == PassMode::with_reasons ? find_reason(resolved, usable) : Reason::priority;
  return decision;
}

// Whether the nodes of the previous pass's decision serve as well as those just found.
bool Pass::can_keep(const ResolvedRequest& resolved, const Decision& previous,
                    const Decision& fresh) const {
  const bool may_do_better =
      resolved.preferred || (resolved.wants_max_nodes && resolved.max_nodes > resolved.min_nodes);
  if (fresh.start < previous.start || (fresh.start == now_ && may_do_better)) return false;
  const NodeSet open = resolved.eligible - input_.unavailable - blocked_against(fresh.end) -
                       reserved_against(resolved, fresh.start, fresh.end);
  const auto still_fits = [&](const ResolvedRequest& each, const Placement& placement) {
    return std::ranges::all_of(placement, [&](const NodeAssignment& assignment) {
      const GpuMask gpus = assignment.resources.gpu_ids;
      const bool has_gpus =
          gpus == 0 ||
          (gpus & ~profile_.free(assignment.node, fresh.start, fresh.end).gpu_ids) == 0;
      return has_gpus && open.contains(assignment.node) &&
             capacity(each, assignment.node, fresh.start, fresh.end) >= assignment.ranks;
    });
  };
  return resolved.components.empty()
             ? still_fits(resolved, previous.placement)
             : std::ranges::equal(resolved.components, previous.by_component, still_fits);
}

void Pass::book(const PendingJob& job, Decision& decision) {
  const Time end = std::min<Time>(decision.end, decision.start + horizon);
  const std::vector<ResolvedRequest>& components = job.resolved->components;
  if (components.empty()) book_nodes(*job.resolved, decision.placement, decision.start, end);
  for (std::size_t i = 0; i < components.size(); ++i)
    book_nodes(components[i], decision.by_component[i], decision.start, end);
  if (decision.start == now_) {
    next_release_ = std::min(next_release_, end);
  } else {
    ++planned_backfills_;
    backfills_.push_back({job.id, nodes_of(inventory_, decision.placement), decision.start});
  }
}

void Pass::book_nodes(const ResolvedRequest& resolved, Placement& placement, Time start, Time end) {
  for (NodeAssignment& assignment : placement) {
    const NodeId node = assignment.node;
    const Node& hardware = inventory_[node];
    Resources& given = assignment.resources;
    if (hardware.has_mixed_gpus() && given.gpu_ids == 0) {
      given.gpu_ids = resolved.per_node.choose_gpus(hardware, given.gpus,
                                                    profile_.free(node, start, end).gpu_ids);
    }
    Resources booked = given;
    if (start > now_ && needs_sockets(resolved, node)) booked.cores = hardware.total.cores;
    profile_.book(node, booked, start, end);
    count_in_partition(assignment, start, end);
    if (start > now_) continue;
    if (profile_.periods(node).front().free.cores == 0) available_.erase(node);
    if (!input_.free_cores || hardware.sockets == 1 || given.shared) continue;
    SocketCores left = free_cores(node);
    const SocketCores taken = resolved.per_node.choose_sockets(hardware, assignment.ranks, left);
    std::ranges::transform(left, taken, left.begin(), std::minus());
    free_cores_[node] = std::move(left);
  }
}

void Pass::count_in_partition(const NodeAssignment& assignment, Time start, Time end) {
  if (!assignment.partition || !assignment.partition->limits_cores()) return;
  by_partition_.try_emplace(assignment.partition, inventory_.size(), Resources{UINT32_MAX}, now_)
      .first->second.book(assignment.node, {assignment.resources.cores}, start, end);
}

std::uint32_t Pass::cores_used(const Partition* partition, NodeId node, Time start,
                               Time until) const {
  const auto found = by_partition_.find(partition);
  return found == by_partition_.end() ? 0
                                      : UINT32_MAX - found->second.free(node, start, until).cores;
}

bool Pass::needs_sockets(const ResolvedRequest& resolved, NodeId node) const {
  return resolved.per_node.limits_sockets(inventory_[node]) && input_.free_cores;
}

SocketCores Pass::free_cores(NodeId node) const {
  const auto changed = free_cores_.find(node);
  return changed == free_cores_.end() ? input_.free_cores(node) : changed->second;
}

// Blocks the nodes that a job beyond the backfill depth could use, except those in another
// reservation. Any job that starts on such a node now ends before this job could have it.
void Pass::block_nodes(JobId job, const ResolvedRequest& resolved, const NodeSet& usable) {
  NodeSet nodes = usable - reserved_against(resolved, now_, end_of(resolved, now_));
  if (next_release_ < blocked_from_) {
    blocked_from_ = next_release_;
    for (BackfillReservation& backfill : std::span(backfills_).subspan(planned_backfills_))
      backfill.from = blocked_from_;
  }
  if ((nodes - blocked_).empty()) return;

  // A pool with too many nodes down cannot run the job, so its nodes are not blocked.
  if (resolved.pools.size() > 1 && usable != resolved.eligible) {
    NodeSet workable = inventory_.none();
    for (const NodeSet& pool : resolved.pools) {
      if (fits_when_idle(resolved, pool & usable)) workable |= pool;
    }
    nodes &= workable;
    if ((nodes - blocked_).empty()) return;
  }
  blocked_ |= nodes;
  backfills_.push_back({job, std::move(nodes), blocked_from_});
}

Reason Pass::find_reason(const ResolvedRequest& resolved, const NodeSet& usable) const {
  const auto fits_in = [&](const NodeSet& nodes) {
    return fits(inventory_, resolved, nodes, [&](const ResolvedRequest& each, NodeId node) {
      return capacity(each, node, now_, now_);
    });
  };
  const NodeSet reserved =
      resolved.eligible & reserved_against(resolved, now_, end_of(resolved, now_));
  if (fits_in(available_ - reserved)) return Reason::priority;
  if (reserved.empty()) return Reason::resources;
  const bool waits_for_jobs = !fits_in(available_) && fits_when_idle(resolved, usable - reserved);
  return waits_for_jobs ? Reason::resources : Reason::reservation;
}

std::uint32_t Pass::capacity(const ResolvedRequest& resolved, NodeId node, Time start, Time until,
                             std::uint32_t jobs_per_core) const {
  const Node& hardware = inventory_[node];
  const NodeRequirement& per_node = resolved.per_node;
  const Resources free = profile_.free(node, start, until);
  if (free.cores == 0) return 0;
  const std::uint32_t used =
      by_partition_.empty() ? 0 : cores_used(resolved.partition, node, start, until);
  const std::uint32_t most =
      used > 0 ? per_node.cores_left(hardware, used, jobs_per_core) : UINT32_MAX;
  if (!needs_sockets(resolved, node)) return per_node.capacity(hardware, free, {}, most);
  if (start == now_) return per_node.capacity(hardware, free, free_cores(node), most);
  // Which cores will be free later is not known, so the job is planned on idle nodes only.
  return free.cores < hardware.total.cores ? 0 : per_node.capacity(hardware, free, {}, most);
}

Time Pass::end_of(const ResolvedRequest& resolved, Time start) const {
  const Reservation* reservation = reservation_of(resolved);
  const TimeLimit limit = resolved.run_limit();
  return std::min(limit ? start + *limit : never, reservation ? reservation->end : never);
}

const Reservation* Pass::reservation_of(const ResolvedRequest& resolved) const {
  const auto& all = input_.reservations;
  const auto found = std::ranges::find(all, resolved.request.reservation(), &Reservation::name);
  return found == all.end() ? nullptr : &*found;
}

NodeSet Pass::reserved_against(const ResolvedRequest& resolved, Time start, Time until) const {
  if (const Reservation* own = reservation_of(resolved)) {
    return own->start <= start && start < own->end ? inventory_.none() : inventory_.all();
  }
  NodeSet nodes = inventory_.none();
  for (const Reservation& reservation : input_.reservations) {
    if (reservation.start < until && start < reservation.end) nodes |= reservation.nodes;
  }
  return nodes;
}

NodeSet Pass::blocked_against(Time until) const {
  return until > blocked_from_ ? blocked_ : inventory_.none();
}

std::vector<Decision> schedule(const SchedulerInput& input, PassMode mode) {
  Pass pass(input, mode);
  std::vector<Decision> decisions;
  for (const PendingJob& job : input.queue) {
    if (mode == PassMode::starts_only && !pass.has_free_cores()) break;
    decisions.push_back(pass.decide(job));
  }
  return decisions;
}

}  // namespace ramify::sched
