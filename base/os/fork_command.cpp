#include "base/os/fork_command.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <span>

#include "base/os/daemonize.h"
#include "base/os/process_attributes.h"

namespace ramify::os {
namespace {

// The memory that /proc/PID/cmdline shows, without the last NUL.
constinit std::span<char> command_line;

// glibc passes main's arguments to constructors too.
[[gnu::constructor]] void find_command_line(int argc, char** argv) {
  if (argc > 0) command_line = {argv[0], argv[argc - 1] + std::strlen(argv[argc - 1])};
}

// Whoever kills the parent by its command line, as 'pkill -f' does, must not kill the child too.
void set_title(std::string_view title) {
  std::ranges::fill(command_line, '\0');
  title.copy(command_line.data(), command_line.size());
}

}  // namespace

bool can_fork_command() {
  constexpr nlink_t links_with_one_thread = 3;
  struct stat threads{};
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == links_with_one_thread;
}

Result<pid_t> fork_command(int (*command)(), std::string_view title,
                           const std::array<int, 3>& standard_streams) {
  return fork_session(standard_streams, [&, parent = getpid()] {
    set_title(title);
    apply_signals({});
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return getppid() == parent ? command() : 0;
  });
}

}  // namespace ramify::os
