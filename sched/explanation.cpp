#include "sched/explanation.h"

#include <algorithm>

#include "sched/pass.h"

namespace ramify::sched {

Explanation explain(const SchedulerInput& input, std::size_t index) {
  const Inventory& inventory = input.inventory;
  const Time now = input.now;
  Pass pass(input);
  std::vector<RunningJob> running = input.running;
  std::vector<Decision> earlier;
  earlier.reserve(index);
  for (const PendingJob& job : std::span(input.queue).first(index)) {
    const Decision& decision = earlier.emplace_back(pass.decide(job));
    if (decision.reason == Reason::none) {
      running.push_back({job.id, &decision.placement, decision.end});
    }
  }

  const ResolvedRequest& resolved = *input.queue[index].resolved;
  const Time end = pass.end_of(resolved, now);
  Explanation found{.filters = list_filters(inventory, resolved.request, input.reservations),
                    .unavailable = resolved.eligible & input.unavailable};
  NodeSet left = resolved.eligible;
  if (found.filters.empty()) found.filters.push_back({"that it could use", left.size()});
  const auto filter = [&](std::string requirement, const NodeSet& lost) {
    const std::uint32_t count = (left -= lost).size();
    if (count < found.filters.back().left) found.filters.push_back({std::move(requirement), count});
  };
  const auto with_less_room = [&](Time until, const auto& than) {
    return left.where(
        [&](NodeId node) { return pass.capacity(resolved, node, now, until) < than(node); });
  };
  filter("in an alternative that is large enough", inventory.none());
  filter("in service", found.unavailable);

  const NodeSet reserved = left & pass.reserved_against(resolved, now, end);
  const Reservation* own = pass.reservation_of(resolved);
  for (const Reservation& reservation : input.reservations) {
    const bool is_in_way =
        own ? own == &reservation : reservation.start < end && now < reservation.end;
    if (is_in_way && !(reservation.nodes & reserved).empty()) {
      found.reservations.push_back(reservation);
    }
  }
  filter(own ? "whose reservation has begun" : "not reserved", reserved);

  const NodeSet busy = with_less_room(now, [&](NodeId node) {
    return resolved.per_node.capacity(inventory[node], inventory[node].total);
  });
  std::ranges::sort(running, {}, [](const RunningJob& job) { return std::pair(job.end, job.id); });
  for (const RunningJob& job : running) {
    const auto is_busy = [&](const NodeAssignment& assignment) {
      return busy.contains(assignment.node);
    };
    if (std::ranges::any_of(*job.placement, is_busy)) found.running.push_back(job.id);
  }
  NodeSet wanted = left;
  filter("with room now", with_less_room(now, [](NodeId) { return 1U; }));
  filter("not kept for a job ahead",
         pass.blocked_against(end) | with_less_room(end, [](NodeId) { return 1U; }));

  const std::vector<Pass::BackfillReservation> backfills = pass.backfills();
  found.decision = pass.decide(input.queue[index]);
  // The job's planned nodes count too: one may be reserved now, and go to another job afterwards.
  wanted |= nodes_of(inventory, found.decision.placement);
  const Time relevant_until = std::max(end, found.decision.start);
  for (const Pass::BackfillReservation& backfill : backfills) {
    if (backfill.from < relevant_until && !(backfill.nodes & wanted).empty())
      found.ahead.push_back(backfill.job);
  }
  return found;
}

}  // namespace ramify::sched
