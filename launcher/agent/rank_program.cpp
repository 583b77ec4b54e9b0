#include "launcher/agent/rank_program.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace ramify::agent {
namespace {

// In rising order of how likely a process is to be the user's program.
enum class Role { ramify, utility, wrapper, program };

Role role_of(std::string_view executable) {
  constexpr std::array wrappers{"sh",   "dash",    "bash", "ksh",     "zsh",    "csh",
                                "tcsh", "busybox", "time", "timeout", "strace", "perf"};
  constexpr std::array utilities{"sleep", "tee", "cat"};
  const std::string_view name = executable.substr(executable.rfind('/') + 1);
  if (name == "ramify") return Role::ramify;
  if (std::ranges::count(wrappers, name) > 0) return Role::wrapper;
  return std::ranges::count(utilities, name) > 0 ? Role::utility : Role::program;
}

}  // namespace

std::string executable_of(pid_t pid) {
  std::error_code gone;
  return std::filesystem::read_symlink("/proc/" + std::to_string(pid) + "/exe", gone);
}

bool is_wrapper(std::string_view executable) {
  const Role role = role_of(executable);
  return role == Role::ramify || role == Role::wrapper;
}

const cgroup::Process& choose_program(std::span<const cgroup::Process> processes, pid_t own,
                                      const std::function<std::string(pid_t)>& executable) {
  if (processes.size() == 1) return processes.front();
  return *std::ranges::max_element(processes, {}, [&](const cgroup::Process& process) {
    const Role role = role_of(executable(process.pid));
    return std::tuple(role, role == Role::program ? process.resident_bytes : 0, process.pid == own);
  });
}

}  // namespace ramify::agent
