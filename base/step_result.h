#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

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

// Why a step failed. These names are also the values of `cause` in the event log.
enum class EndReason : std::uint8_t {
  other,
  // A rank is at fault.
  exited,
  signaled,
  aborted,
  not_started,
  missing_library,
  out_of_memory,
  not_finalized,
  missed_fence,
  protocol_error,
  // A host is at fault.
  host_unreachable,
  host_timed_out,
  host_lost,
  host_setup_failed,
  agent_signaled,
  // The step as a whole was ended or refused.
  timed_out,
  hung,          // It made no progress. The result names a rank if one is to blame.
  wait_expired,  // Ranks ran on for too long after the first had exited.
  interrupted,   // The launcher got a signal.
  revoked,       // The controller took the allocation back.
  io_error,
  unsatisfiable,
};

std::string_view name_of(EndReason reason);
std::optional<EndReason> parse_end_reason(std::string_view name);

// How a step ended. Code decides on the reason and the facts; the texts are only ever printed.
struct StepResult {
  int status = 0;
  std::string message;
  EndReason reason = EndReason::other;
  std::optional<HostId> host;
  std::optional<Rank> rank;
  int signal = 0;      // What killed the rank, or reached the agent or the launcher.
  int error = 0;       // An errno.
  std::string detail;  // The cause alone, without rank, host or advice.
  TimePoint time;
  ErrorCode code = ErrorCode::other;  // Of the error that it was made from.
};

StepResult to_result(const Error& error);
// These two describe an errno from one of the launcher's standard streams.
StepResult write_failure(std::string_view stream, int error);
StepResult read_failure(int error);

// Makes a line for standard error.
std::string format_message(std::string_view message);
// These two print the message, and return the status to exit with.
int print_error(const Error& error);
int print_result(const StepResult& result);

}  // namespace ramify
