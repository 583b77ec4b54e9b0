#include "base/step_result.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/fd.h"
#include "base/text.h"

namespace ramify {
StepResult write_failure(std::string_view stream, int error) {
  if (error == EPIPE) {
    return {status::killed_by(SIGPIPE), fmt::format("the reader of {} went away", stream)};
  }
  return {status::own_failure,
          fmt::format("cannot write {}: {}. Some of it is lost", stream, errno_text(error))};
}

StepResult read_failure(int error) {
  return {status::own_failure,
          fmt::format("cannot read standard input: {}. Use --input none if the program needs none",
                      errno_text(error))};
}

std::string format_message(std::string_view message) {
  return fmt::format("ramify: {}\n", message);
}

int print_error(const Error& error) { return print_result({status::own_failure, error.message}); }

int print_result(const StepResult& result) {
  write_all(STDERR_FILENO, format_message(result.message));
  return result.status;
}

}  // namespace ramify
