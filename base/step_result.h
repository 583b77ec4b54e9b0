#pragma once

#include <optional>
#include <string>

#include "base/duration.h"
#include "base/error.h"
#include "base/ids.h"

namespace ramify {

namespace status {
inline constexpr int timed_out = 124;
inline constexpr int own_failure = 125;
inline constexpr int cannot_run = 126;
inline constexpr int not_found = 127;
constexpr int killed_by(int signal) { return 128 + signal; }
}  // namespace status

inline constexpr std::chrono::seconds default_grace{5};  // Between SIGTERM and SIGKILL.

// How a step ended: the command's status, and the one message that says why.
struct StepResult {
  int status = 0;
  std::string message;
  std::optional<HostId> host;
  std::optional<Rank> rank;
  bool host_is_lost = false;
  bool is_out_of_memory = false;
  int start_error = 0;           // The errno with which a rank could not be started.
  bool is_interruption = false;  // The launcher itself, or an allocation's command, was signalled.
  TimePoint time;
};

// For an errno from writing standard output or standard error.
StepResult write_failure(std::string_view stream, int error);
StepResult read_failure(int error);

// A line for standard error.
std::string format_message(std::string_view message);
// Prints one of Ramify's own failures, and returns the status for it.
int print_error(const Error& error);
// The same for any verdict.
int print_result(const StepResult& result);

}  // namespace ramify
