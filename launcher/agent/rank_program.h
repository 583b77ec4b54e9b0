#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string>

#include "cgroup/process_table.h"

// A rank is often a script, and the program that the user means runs below it.
namespace ramify::agent {

// Empty if it cannot be told. Unlike the arguments, it can be read even of a stuck process.
std::string executable_of(pid_t pid);

// A shell, a valet, or a tool such as `time`.
bool is_wrapper(std::string_view executable);

// The largest of a rank's processes that is neither a wrapper nor a script's chore, such as
// `sleep`. Of equals, the rank's own or else the first. There must be one.
const cgroup::Process& choose_program(std::span<const cgroup::Process> processes, pid_t own,
                                      const std::function<std::string(pid_t)>& executable);

}  // namespace ramify::agent
