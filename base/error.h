#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>  // Holds fmt::join since fmt 11.

#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>
#include <tl/expected.hpp>
#include <utility>

// Whatever a user, a rank or another host can cause is returned as a Result. Exceptions are left
// for system calls that a healthy process never sees fail, and end that process with their text.

namespace ramify {

// The kinds of error that some caller treats differently. No caller reads the message to decide.
// A controller stores and sends their numbers, so a new one goes last.
enum class ErrorCode : std::uint8_t {
  other,
  unreachable,    // A peer could not be reached.
  timed_out,      // A peer did not answer in time.
  unsatisfiable,  // No set of nodes could ever satisfy a request.
  unknown_job,
  unknown_node,
  unknown_partition,
  unknown_feature,
  bad_dependency,
  job_started,  // Only a pending job allows what was asked.
  job_ended,
  not_installed,  // A remote shell has not found Ramify.
  refused,        // The peer's host answers, but nothing listens on the port.
};

struct Error {
  std::string message;
  ErrorCode code = ErrorCode::other;
};

template <class T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;

template <class... Args>
[[nodiscard]] tl::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

template <class... Args>
[[nodiscard]] tl::unexpected<Error> fail(ErrorCode code, fmt::format_string<Args...> format,
                                         Args&&... args) {
  return tl::unexpected(Error{fmt::format(format, std::forward<Args>(args)...), code});
}

[[nodiscard]] inline tl::unexpected<Error> fail(Error error) {
  return tl::unexpected(std::move(error));
}

inline std::string errno_text(int code = errno) { return std::generic_category().message(code); }

// Passes on a system call's result, or throws if it reports failure.
template <class T>
T checked(T result, const char* attempt) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), attempt);
  return result;
}

}  // namespace ramify
