#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/duration.h"

// The scheduler's clock, and time limits in Slurm's notation.
namespace ramify::sched {

// This is the wall clock, since jobs and reservations outlive a controller.
using Time = std::chrono::sys_time<Duration>;
inline constexpr Time never = Time::max();

using TimeLimit = std::optional<Duration>;  // Unset for none.
inline constexpr Duration max_time_limit = std::chrono::years(10);

// Slurm's spellings, rounded up to minutes: "90" (minutes), "10:30", "1:00:00", "2-12",
// "UNLIMITED". With units, as in "30s" or "1h30m", nothing is rounded. Zero is no limit.
Result<TimeLimit> parse_time_limit(std::string_view text);

// "01:30:00", "2-12:00:00", "UNLIMITED".
std::string format_time_limit(TimeLimit limit);

}  // namespace ramify::sched
