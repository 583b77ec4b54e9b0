#include "launcher/node/process_baseline.h"

#include <link.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/debug_log.h"
#include "base/size.h"

namespace ramify::node {
namespace {

// Most of this is the executable's code, which a forked process maps again as it runs it.
constexpr std::uint64_t max_growth = 8 * mebibyte;

std::uint64_t own_peak_bytes() {
  rusage used{};
  getrusage(RUSAGE_SELF, &used);
  return used.ru_maxrss * kibibyte;
}

std::uint64_t count_libraries_loaded() {
  std::uint64_t count = 0;
  const auto read_count = [](dl_phdr_info* library, std::size_t, void* result) {
    *static_cast<std::uint64_t*>(result) = library->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read_count, &count);
  return count;
}

// The directory has two links, and one more for each thread.
std::uint64_t count_threads() {
  struct stat threads{};
  return stat("/proc/self/task", &threads) == 0 ? threads.st_nlink - 2 : 0;
}

bool has_child() {
  siginfo_t any{};
  return waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

ProcessBaseline::ProcessBaseline()
    : peak_bytes_(own_peak_bytes()),
      libraries_loaded_(count_libraries_loaded()),
      threads_(count_threads()) {}

bool ProcessBaseline::has_grown() const { return own_peak_bytes() > peak_bytes_ + max_growth; }

bool ProcessBaseline::has_changed() const {
  const bool has_debug_log = os::original_stderr() != STDERR_FILENO;
  return has_debug_log || has_child() || has_grown() ||
         count_libraries_loaded() != libraries_loaded_ || count_threads() != threads_;
}

}  // namespace ramify::node
