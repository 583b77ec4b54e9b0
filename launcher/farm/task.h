#pragma once

// A task is one line of a farm's file. An attempt is one run of it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/range_set.h"
#include "launcher/farm/messages.pb.h"

namespace ramify::farm {

enum class AttemptId : std::uint64_t {};  // They rise in the order in which attempts are placed.
enum class Slot : std::uint32_t {};       // Room for one rank, among those of a host.
using SlotSet = RangeSet<Slot>;
using Outcome = proto::FarmOutcome;

// Identifies a task in the log, even after other lines have been added, moved or removed.
struct TaskKey {
  std::uint64_t digest = 0;      // Of its command.
  std::uint64_t occurrence = 0;  // Among the lines with that command, from 1.
};

struct Task {
  std::uint64_t line = 0;
  std::string command;
  std::string shell;  // Empty for the default.
  TaskKey key;
  std::uint32_t failures = 0;
  std::uint32_t losses = 0;  // The attempts that lost a host. They use up no retry.
  std::optional<HostId> failed_on;

  std::uint32_t next_attempt() const { return failures + losses + 1; }
};

struct Attempt {
  struct Part {
    HostId host;
    SlotSet slots;  // Empty for a plain process.
  };

  AttemptId id;
  Task task;
  std::vector<Part> parts;  // The first host starts the attempt, and reports on it.
  bool has_lost_host = false;

  HostId first_host() const { return parts.front().host; }
};

inline bool is_success(const Outcome& outcome) {
  return outcome.cause() == Outcome::EXITED && outcome.wait_status() == 0;
}

}  // namespace ramify::farm
