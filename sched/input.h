#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "sched/solver.h"

namespace ramify::sched {

enum class JobId : std::uint32_t {};

enum class Reason {
  none,  // It starts.
  resources,
  priority,
  reservation,
  unavailable_nodes,
  throttle,
};

struct Decision {
  Reason reason = Reason::none;
  Time start = never;  // For a job that waits: if every job runs to its limit. Never if unplanned.
  Time end = never;
  Placement placement;
  std::vector<Placement> by_component;  // The same, divided. Empty unless the job has components.
};

struct RunningJob {
  JobId id;
  const Placement* placement;
  Time end;  // By its time limit, or never.
};

struct PendingJob {
  JobId id;
  const ResolvedRequest* resolved;
  std::int32_t priority = 0;
  JobId array{};

  // Its outcome in the pass before. Without that, a job that is backfilled may change which nodes
  // are chosen for this one, and so delay a third that stands between the two.
  const Decision* previous = nullptr;
};

inline constexpr std::size_t default_backfill_depth = 64;

// All that the scheduler is told.
struct SchedulerInput {
  const Inventory& inventory;
  Time now;
  NodeSet unavailable;  // Drained or down.
  std::vector<Reservation> reservations;
  std::vector<RunningJob> running;
  std::vector<PendingJob> queue;             // By priority, then age. None is held or dependent.
  std::map<JobId, std::uint32_t> throttles;  // How many more tasks of each array may run.

  // So many waiting jobs get a start time and nodes. Each of the others holds all that it could
  // use.
  std::size_t backfill_depth = default_backfill_depth;
};

// A job with no time limit is taken to last this long, so that others can be planned behind it.
inline constexpr std::chrono::years horizon{100};

inline bool is_foreseeable(Time time, Time now) { return time < now + horizon / 2; }

}  // namespace ramify::sched
