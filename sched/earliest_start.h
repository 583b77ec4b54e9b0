#pragma once

#include "sched/pass.h"

namespace ramify::sched {

// The earliest start after now at which a request fits on `usable` nodes, and where. The start is
// `never` if reservations leave it no time.
Decision earliest_start(const SchedulerInput& input, const Pass& pass,
                        const AvailabilityProfile& profile, const ResolvedRequest& resolved,
                        const NodeSet& usable);

}  // namespace ramify::sched
