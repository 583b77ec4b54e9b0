#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sched/availability.h"
#include "sched/input.h"

namespace ramify::sched {

// With `starts_only`, a pending job's reason is Priority unless a better one costs nothing to find.
enum class PassMode { starts_only, with_reasons };

// One scheduling pass over the queue, with conservative backfill. A job starts if it fits beside
// the running jobs and the planned starts of all jobs ahead of it, so it delays none of them.
class Pass {
 public:
  // Nodes that are kept for a pending job from some time on.
  struct BackfillReservation {
    JobId job;
    NodeSet nodes;
    Time from;
  };

  explicit Pass(const SchedulerInput& input, PassMode mode = PassMode::with_reasons);

  // Decides on the next job in the queue.
  Decision decide(const PendingJob& job);

  bool has_free_cores() const { return !available_.empty(); }
  Time next_release() const { return next_release_; }

  // These three let a caller leave out jobs whose decisions would change nothing. A job that has a
  // known reason waits, and so does each later one with its request and its throttle.
  std::optional<Reason> known_reason(const PendingJob& job) const;
  // The other two answer for all requests that differ only in memory and time limit, of which these
  // ask for the least. They can be left out until next_release() changes.
  bool may_start_now(const ResolvedRequest& smallest, const ResolvedRequest& shortest) const;
  bool can_leave_out(const ResolvedRequest& smallest, const ResolvedRequest& shortest) const;

  // These queries answer for a job that would come next in the queue. If the job does not fit,
  // place() gives it the start `never`.
  Decision place(const ResolvedRequest& resolved, const NodeSet& nodes, Time start) const {
    return place(resolved, nodes, start, end_of(resolved, start));
  }
  bool can_start_now(const ResolvedRequest& resolved) const {
    return place(resolved, available_, now_).start != never;
  }
  std::uint32_t capacity(const ResolvedRequest& resolved, NodeId node, Time start,
                         Time until) const {
    return capacity(resolved, node, start, until, resolved.per_node.jobs_per_core());
  }
  Time end_of(const ResolvedRequest& resolved, Time start) const;
  const Reservation* reservation_of(const ResolvedRequest& resolved) const;
  NodeSet reserved_against(const ResolvedRequest& resolved, Time start, Time until) const;
  NodeSet blocked_against(Time until) const;
  const SchedulerInput& input() const { return input_; }
  const AvailabilityProfile& profile() const { return profile_; }
  const std::vector<BackfillReservation>& backfills() const { return backfills_; }

 private:
  Decision place(const ResolvedRequest& resolved, const NodeSet& nodes, Time start, Time end) const;
  bool has_blocked_all(const ResolvedRequest& resolved, const NodeSet& usable) const;
  std::uint32_t capacity(const ResolvedRequest& resolved, NodeId node, Time start, Time until,
                         std::uint32_t jobs_per_core) const;
  std::uint32_t cores_used(const Partition* partition, NodeId node, Time start, Time until) const;
  std::optional<Placement> place_on(const ResolvedRequest& resolved, NodeSet nodes, Time start,
                                    Time until) const;
  bool fits_when_idle(const ResolvedRequest& resolved, const NodeSet& nodes) const;
  Decision backfill_reserve(const PendingJob& job);
  bool can_keep(const ResolvedRequest& resolved, const Decision& previous,
                const Decision& fresh) const;
  void book(const PendingJob& job, Decision& decision);
  void book_nodes(const ResolvedRequest& resolved, Placement& placement, Time start, Time end);
  void count_in_partition(const NodeAssignment& assignment, Time start, Time end);
  bool needs_sockets(const ResolvedRequest& resolved, NodeId node) const;
  SocketCores free_cores(NodeId node) const;
  void block_nodes(JobId job, const ResolvedRequest& resolved, const NodeSet& usable);
  Reason find_reason(const ResolvedRequest& resolved, const NodeSet& usable) const;

  const SchedulerInput& input_;
  const Inventory& inventory_;
  PassMode mode_;
  Time now_;
  AvailabilityProfile profile_;
  // For each partition that limits its jobs' cores. Every node starts with UINT32_MAX of them.
  std::map<const Partition*, AvailabilityProfile> by_partition_;
  NodeSet available_;  // In service, and with a core free now.
  NodeSet reserved_forever_;
  Time next_release_ = never;  // No pending job can start before this time.

  std::size_t planned_ = 0;  // Jobs that count toward the backfill depth.
  std::vector<BackfillReservation> backfills_;
  std::size_t planned_backfills_ = 0;  // Those with a start time. They come first in backfills_.
  NodeSet blocked_;  // Kept from blocked_from_ on, for the jobs beyond the backfill depth.
  Time blocked_from_ = never;

  std::map<JobId, std::uint32_t> booked_tasks_;         // Of each array that has a throttle.
  std::unordered_map<NodeId, SocketCores> free_cores_;  // Of nodes where this pass started a job.

  // Requests that got no start time in this pass. Later identical requests are skipped.
  std::unordered_map<const ResolvedRequest*, Reason> unplanned_;
};

// Finds the earliest start after now at which a request fits on `usable` nodes, and its placement.
// The start is `never` if reservations leave it no time.
Decision earliest_start(const Pass& pass, const ResolvedRequest& resolved, const NodeSet& usable);

// Returns decisions in queue order. With `starts_only`, the list ends once the cluster is full.
std::vector<Decision> schedule(const SchedulerInput& input, PassMode mode);

}  // namespace ramify::sched
