#pragma once

// Counts a farm's tasks, and puts their endings into words. It does no I/O and reads no clock.

#include <optional>
#include <set>
#include <string>

#include "base/duration.h"
#include "launcher/farm/task.h"

namespace ramify::farm {

struct Tally {
  std::optional<std::uint64_t> total;  // Unknown until a pipe has ended.
  std::uint64_t expected_skips = 0;    // The successes in the log, which may be of other files.
  std::uint64_t skipped = 0;
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::set<std::uint64_t> failed_lines;  // The first few.

  // Takes a task's last attempt.
  void add(const Task& task, const Outcome& outcome);

  // "120 of 3000 tasks done, 2 failed, 4 running, about 1m20s left".
  std::string progress(std::uint64_t running, Duration elapsed) const;
  // "51 tasks in 2s: 50 succeeded, 1 failed (line 7)".
  std::string summary(Duration elapsed) const;
};

// "exited with status 3", "timed out after 1m".
std::string describe(const Outcome& outcome, const proto::FarmSettings& settings);

}  // namespace ramify::farm
