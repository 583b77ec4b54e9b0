#pragma once

#include <cstdint>
#include <string_view>

#include "sched/time.h"

// Dates and times of day as users write them, in every spelling that Slurm reads.
namespace ramify::cmd {

// Where to look for a time whose day or year is left out. `future` takes the next such time.
// `past` takes today, or the latest such month, as sacct does.
enum class Tense : std::uint8_t { future, past };

// Parses a time in the local zone. It is one of:
// - "now", "now+90minutes", "now-1day", "+1h30m", or "uts" and the seconds since 1970;
// - a date, a time of day, or both, with 'T', '-' or a space between them. A date is "2030-01-31",
//   "01/31[/30]", "01.31[.30]", "0131[30]", "today" or "tomorrow". A time of day is "18:00[:00]",
//   "6:00pm", "midnight", "elevenses", "noon", "fika" or "teatime".
Result<sched::Time> parse_datetime(std::string_view text, sched::Time now,
                                   Tense tense = Tense::future);

}  // namespace ramify::cmd
