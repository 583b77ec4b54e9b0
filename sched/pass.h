#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "sched/availability.h"
#include "sched/input.h"

namespace ramify::sched {

// With `starts_only`, a job that waits is said to wait by priority, unless more is known for free.
enum class PassMode { starts_only, with_reasons };

// One walk down the queue. A job starts if it fits beside the running jobs and the plans of all
// ahead of it, so none is delayed by one behind it.
class Pass {
 public:
  // Nodes that a job ahead has been given, or waits for.
  struct BackfillReservation {
    JobId job;
    NodeSet nodes;
    Time from;
  };

  explicit Pass(const SchedulerInput& input, PassMode mode = PassMode::with_reasons);

  // Decides on the next job in the queue.
  Decision decide(const PendingJob& job);

  bool has_free_cores() const { return !available_.empty(); }

  // These change nothing. They answer for a job that would come next.
  std::optional<Placement> place_now(const ResolvedRequest& resolved) const;
  Decision place_components(const ResolvedRequest& resolved, const NodeSet& nodes,
                            Time start) const;
  std::uint32_t capacity(const ResolvedRequest& resolved, NodeId node, Time start,
                         Time until) const;
  Time end_of(const ResolvedRequest& resolved, Time start) const;
  const Reservation* reservation_of(const ResolvedRequest& resolved) const;
  NodeSet reserved_against(const ResolvedRequest& resolved, Time start, Time until) const;
  NodeSet blocked_against(Time until) const;
  const std::vector<BackfillReservation>& backfills() const { return backfills_; }

 private:
  Decision start_now(const ResolvedRequest& resolved) const;
  bool fits_when_idle(const ResolvedRequest& resolved, const NodeSet& nodes) const;
  Decision backfill_reserve(const PendingJob& job);
  bool can_keep(const ResolvedRequest& resolved, const Decision& previous,
                const Decision& fresh) const;
  void book(JobId job, const Decision& decision);
  void block_nodes(JobId job, const ResolvedRequest& resolved, const NodeSet& usable);
  Reason find_reason(const ResolvedRequest& resolved, const NodeSet& usable) const;

  const SchedulerInput& input_;
  const Inventory& inventory_;
  PassMode mode_;
  Time now_;
  AvailabilityProfile profile_;
  NodeSet available_;  // In service, and with a core free now.
  NodeSet reserved_forever_;
  Time next_release_ = never;  // Before it, no job that waits can start.

  std::size_t planned_ = 0;
  std::vector<BackfillReservation> backfills_;
  std::size_t planned_backfills_ = 0;  // The claims follow them.
  NodeSet blocked_;
  Time blocked_from_ = never;

  std::map<JobId, std::uint32_t> throttles_;
  std::unordered_map<const ResolvedRequest*, Reason> unplanned_;  // Their like fares no better.
};

// The outcomes, in the order of the queue. With `starts_only` they end when the cluster is full.
std::vector<Decision> schedule(const SchedulerInput& input, PassMode mode);

}  // namespace ramify::sched
