#include "base/step_result.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <vector>

#include "base/fd.h"
#include "base/text.h"

namespace ramify {
namespace {

constexpr std::array<std::string_view, number(EndReason::unsatisfiable) + 1> end_reason_names{
    "other",
    "exited",
    "signaled",
    "aborted",
    "not_started",
    "missing_library",
    "out_of_memory",
    "not_finalized",
    "missed_fence",
    "protocol_error",
    "host_unreachable",
    "host_timed_out",
    "host_lost",
    "host_setup_failed",
    "agent_signaled",
    "timed_out",
    "hung",
    "wait_expired",
    "interrupted",
    "revoked",
    "io_error",
    "unsatisfiable"};

}  // namespace

std::string_view name_of(EndReason reason) { return end_reason_names.at(number(reason)); }

std::optional<EndReason> parse_end_reason(std::string_view name) {
  const auto* found = std::ranges::find(end_reason_names, name);
  if (found == end_reason_names.end()) return std::nullopt;
  return static_cast<EndReason>(found - end_reason_names.begin());
}

StepResult to_result(const Error& error) {
  return {.status = status::own_failure,
          .message = error.message,
          .reason =
              error.code == ErrorCode::unsatisfiable ? EndReason::unsatisfiable : EndReason::other,
          .code = error.code};
}

StepResult write_failure(std::string_view stream, int error) {
  return {.status = error == EPIPE ? status::killed_by(SIGPIPE) : status::own_failure,
          .message = error == EPIPE ? fmt::format("the reader of {} went away", stream)
                                    : fmt::format("cannot write {}: {}. Some of it is lost", stream,
                                                  errno_text(error)),
          .reason = EndReason::io_error,
          .error = error};
}

StepResult read_failure(int error) {
  return {.status = status::own_failure,
          .message = fmt::format(
              "cannot read standard input: {}. Use --input none if the program needs none",
              errno_text(error)),
          .reason = EndReason::io_error,
          .error = error};
}

std::string format_message(std::string_view message) {
  // A message may hold a user's text, or what another program printed.
  std::vector<std::string> lines;
  std::ranges::transform(split(message, '\n'), std::back_inserter(lines), printable);
  return fmt::format("ramify: {}\n", join(lines, "\n"));
}

int print_error(const Error& error) { return print_result(to_result(error)); }

int print_result(const StepResult& result) {
  write_all(STDERR_FILENO, format_message(result.message));
  return result.status;
}

}  // namespace ramify
