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

// High enough to miss the numbers that scripts redirect, and low enough for any shell to name.
inline constexpr int extra_descriptor = 8;
inline constexpr std::size_t max_pid_digits = 10;

// How a new process gets into a cgroup.
struct CgroupFds {
  int directory = -1;  // If set, it can be born there, with CLONE_INTO_CGROUP.
  int file = -1;       // If set, it can write "0" here.
};

struct SpawnRequest {
  enum class Isolation {
    none,
    group,
    session,
    terminal
  };  // The last is a session on standard input.

  std::span<const std::string> command;
  std::string_view search_path;
  const char* const* environment;
  std::span<char> pid_digits;  // Within the environment, and zeroed. The child writes its id there.
  std::array<int, 3> standard_streams;
  int extra = -1;                   // If set, becomes extra_descriptor. All others are closed.
  const char* directory = nullptr;  // If unset, ours.
  const ProcessAttributes& attributes;
  Isolation isolation;
  int parent_death_signal;
  pid_t ptracer = 0;            // If set, that process's descendants may trace it in spite of Yama.
  bool starts_stopped = false;  // Before the program's first instruction. SIGCONT lets it run.
  CgroupFds container;
  std::function<void()> before_exec;  // Runs in the child after vfork, so it must not allocate.
  Duration timeout{};                 // How long the caller may be held up. Zero is for ever.
};

struct SpawnFailure {
  enum class Stage { process, directory, program, interpreter, cgroup, loader, hung };
  Stage stage;
  int error;
};

// Finds and runs a program as execvp would, and returns once it has replaced the child. Safe in a
// process that has threads.
tl::expected<pid_t, SpawnFailure> spawn(const SpawnRequest& request);

// As a shell gives it.
int status_of(int wait_status);
// "exited with status 3", "was killed by SIGSEGV".
std::string describe_wait_status(int status);

}  // namespace ramify::os
