#pragma once

#include <string>
#include <vector>

#include "sched/input.h"

namespace ramify::sched {

// A request that differs in one thing, and that would start now if it were submitted instead.
struct Suggestion {
  std::string change;  // "with --time 9m", "without --exclusive".
  Request request;
  std::int32_t priority;
};

// What stands in a waiting job's way.
struct Explanation {
  Decision decision;
  std::vector<FilterStep> filters;
  NodeSet unavailable;  // Those that it could otherwise use.
  std::vector<Reservation> reservations;
  std::vector<JobId> running;  // On nodes that it could use, those that end first first.
  std::vector<JobId> ahead;    // Waiting jobs for which such nodes are kept.
};

// Runs the scheduler's pass as far as the job at `index` of the queue, and reads its state there.
Explanation explain(const SchedulerInput& input, std::size_t index);

// The smallest change comes first.
std::vector<Suggestion> suggest(const SchedulerInput& input, std::size_t index);

}  // namespace ramify::sched
