#pragma once

#include <optional>
#include <string_view>

#include "base/duration.h"

// How long the history keeps a job, as slurmdbd.conf spells it.
namespace ramify::sched {

// Reads "12hours", "90days", "6months" or "1year", in any case. A bare number counts months.
std::optional<Duration> parse_retention(std::string_view text);

}  // namespace ramify::sched
