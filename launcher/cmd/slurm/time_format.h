#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sched/time.h"

// Times and durations as Slurm's commands print them.
namespace ramify::cmd::slurm {

// `format` is a value of SLURM_TIME_FORMAT: "standard", "relative" or a format for strftime.
// Anything else counts as "standard", which gives "2030-01-31T18:00:00".
std::string format_timestamp(sched::Time time, std::string_view format, sched::Time now);
// Formats a stored time as this process's SLURM_TIME_FORMAT says. 0 gives `otherwise`.
std::string format_timestamp(std::int64_t stored, std::string_view otherwise);

// Gives "5:00", "1:00:00" or "2-03:00:00".
std::string format_briefly(Duration time);

}  // namespace ramify::cmd::slurm
