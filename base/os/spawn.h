#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "base/duration.h"
#include "base/os/process_attributes.h"

namespace ramify::os {

// The number of a rank's PMI socket. It is above the numbers that scripts usually redirect, and
// below 10, so that every shell can name it.
inline constexpr int extra_descriptor = 8;
inline constexpr std::size_t max_pid_digits = 10;

// How a new process gets into a cgroup.
struct CgroupFds {
  int directory = -1;  // If set, the process can be created there, with CLONE_INTO_CGROUP.
  int file = -1;       // If set, the process can move there by writing "0" to this cgroup.procs.
};

// Describes a process to start: its program, environment, descriptors and attributes.
struct SpawnRequest {
  // What the child leads. `terminal` is a session whose controlling terminal is standard input.
  enum class Isolation { none, group, session, terminal };

  std::span<const std::string> command;
  std::string_view search_path;
  const char* const* environment;
  std::span<char> pid_digits;  // Within the environment, and zeroed. The child writes its id there.
  std::array<int, 3> standard_streams;
  int extra = -1;                   // If set, becomes extra_descriptor. All others are closed.
  const char* directory = nullptr;  // If unset, the parent's.
  const ProcessAttributes& attributes;
  Isolation isolation;
  int parent_death_signal;
  pid_t ptracer = 0;            // If set, that process's descendants may trace it in spite of Yama.
  bool starts_stopped = false;  // Before the program's first instruction. SIGCONT lets it run.
  CgroupFds cgroup;
  std::span<const int> namespaces;    // The child joins these, in order, before it uses any path.
  std::function<void()> before_exec;  // Runs in the child after vfork, so it must not allocate.
  Duration timeout{};                 // The most that the caller may be blocked, or 0 for no limit.
};

struct SpawnFailure {
  enum class Stage { process, directory, program, interpreter, cgroup, loader, hung, container };
  Stage stage;
  int error;
};

// Finds and runs a program as execvp would, and returns once it has replaced the child. Safe in a
// process that has threads.
tl::expected<pid_t, SpawnFailure> spawn(const SpawnRequest& request);

// Converts a wait status to an exit status as a shell does: 128 plus the number for a signal.
int status_of(int wait_status);
// "exited with status 3", "was killed by SIGSEGV".
std::string describe_wait_status(int status);

}  // namespace ramify::os
