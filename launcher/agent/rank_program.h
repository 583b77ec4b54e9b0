#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string>

#include "cgroup/process_table.h"

// Finds the user's program among a rank's processes, since a rank is often a script that runs it.
namespace ramify::agent {

// Returns an empty path on failure. Unlike the arguments, it can be read even of a stuck process.
std::string executable_of(pid_t pid);

// A shell, Ramify's rank wrapper, or a tool such as `time`.
bool is_wrapper(std::string_view executable);

// The largest of a rank's processes that is neither a wrapper nor a small utility, such as
// `sleep`. Of equals, the rank's own or else the first. There must be one.
const cgroup::Process& choose_program(std::span<const cgroup::Process> processes, pid_t own,
                                      const std::function<std::string(pid_t)>& executable);

}  // namespace ramify::agent
