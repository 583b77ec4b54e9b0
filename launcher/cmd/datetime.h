#pragma once

#include "sched/time.h"

namespace ramify::cmd {

// Parses a time in the local zone: "now", "+90m", "now+1h", the next "18:00", or "2030-01-31"
// with or without "T18:00".
Result<sched::Time> parse_datetime(std::string_view text, sched::Time now);

}  // namespace ramify::cmd
