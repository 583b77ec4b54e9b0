#pragma once

// The clock and duration types, and durations as users write them.

#include <chrono>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ramify {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = std::chrono::milliseconds;

// Reads "90", "1.5s", "1h30m", "1:30" or "1:00:00". A bare number counts seconds.
Result<Duration> parse_duration(std::string_view text);
// Gives "250ms" or "1m30s", which parse_duration reads back exactly.
std::string format_duration(Duration duration);

}  // namespace ramify
