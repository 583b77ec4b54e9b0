#include "base/os/debug_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <utility>

#include "base/fd.h"
#include "base/text.h"

namespace ramify::os {
namespace {

std::function<void(int)> on_log_error;  // Set while the log is open.
int stderr_before_log = STDERR_FILENO;

}  // namespace

void open_debug_log(const std::filesystem::path& path, std::function<void(int)> on_error) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  // In a shared directory, someone else may have put a link or a FIFO under the file's name.
  constexpr int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  const Fd file(open(path.c_str(), flags, 0600));
  if (!file) {
    on_error(error ? error.value() : errno);
    return;
  }
  stderr_before_log = duplicate(STDERR_FILENO).release();
  dup2(file.get(), STDERR_FILENO);
  on_log_error = std::move(on_error);
}

int original_stderr() { return stderr_before_log; }

void write_debug_line(fmt::string_view format, fmt::format_args arguments) {
  if (!on_log_error) return;
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm utc{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%FT%T", gmtime_r(&now.tv_sec, &utc));
  const std::string line = fmt::format("{}.{:06}Z [{}] {}\n", date.data(), now.tv_nsec / 1000,
                                       getpid(), printable(fmt::vformat(format, arguments)));
  if (const int error = write_all(STDERR_FILENO, line)) std::exchange(on_log_error, nullptr)(error);
}

}  // namespace ramify::os
