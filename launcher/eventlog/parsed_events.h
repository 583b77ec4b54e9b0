#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "launcher/eventlog/event_log.h"

namespace ramify::eventlog {

using Seconds = std::chrono::duration<double>;

struct HostEvents {
  std::string name;
  std::array<std::optional<Seconds>, host_stage_names.size()> times;

  std::optional<Seconds> at(HostStage stage) const { return times.at(number(stage)); }
};

// A signal, a notice or the failure.
struct Marker {
  enum class Kind { signal, notice, failure };

  Seconds time{};
  std::string text;
  Kind kind = Kind::signal;
  // These are empty where they do not apply, and in logs from before they were added.
  std::string cause;
  std::string signal;
  std::string detail;
  std::optional<std::uint32_t> rank;
  std::uint32_t error = 0;  // An errno.

  bool is_failure() const { return kind == Kind::failure; }
};

// One run of a step that may restart.
struct Attempt {
  Seconds start{};
  std::string hosts;
  std::uint32_t ranks = 0;
  std::string cause;  // Of its failure, if it has one.
};

// What a file of events says about its step. All its text is UTF-8 without control characters.
struct ParsedEvents {
  std::string job;
  std::string step;
  std::vector<std::string> programs;
  std::uint32_t ranks = 0;
  std::vector<HostEvents> hosts;  // In the step's order, those that never answered too.
  std::vector<Attempt> attempts;  // If there are several, `hosts` describes the first.
  std::vector<Marker> markers;
  std::optional<std::uint32_t> status;  // Unset if the file ends before the step does.
  Seconds end{};                        // Of the latest event.
  std::optional<std::size_t> cut_line;  // A last line that was left out as incomplete.
};

}  // namespace ramify::eventlog
