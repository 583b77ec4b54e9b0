#pragma once

#include <string>
#include <vector>

#include "sched/input.h"

namespace ramify::sched {

// A pending job's request with one change, which would let it start now.
struct Suggestion {
  std::string change;  // "with --time 9m", "without --exclusive".
  Request request;
  std::int32_t priority;
};

// Why a pending job cannot start.
struct Explanation {
  Decision decision;
  std::vector<FilterStep> filters;
  NodeSet unavailable;  // Down or drained nodes that the job could otherwise use.
  std::vector<Reservation> reservations;
  std::vector<JobId> running;  // Jobs on nodes that it could use, by end time.
  std::vector<JobId> ahead;    // Pending jobs with backfill reservations on such nodes.
};

// Runs the scheduler's pass as far as the job at `index` of the queue, and reads its state there.
Explanation explain(const SchedulerInput& input, std::size_t index);

// Returns changes that would start the job at `index` now, the smallest first.
std::vector<Suggestion> suggest(const SchedulerInput& input, std::size_t index);

}  // namespace ramify::sched
