#pragma once

// Runs one of Ramify's own commands in a fork, which takes a fifth of the time of a new executable.

#include <sys/types.h>

#include <array>
#include <string_view>

#include "base/error.h"

namespace ramify::os {

// Whether this process may call fork_command, which it may not once it has threads.
bool can_fork_command();

// The child starts as it would from spawn(): in a session of its own, with only these descriptors,
// and with no signal ignored or blocked. It gets SIGTERM if we die. ps shows it as `title`.
Result<pid_t> fork_command(int (*command)(), std::string_view title,
                           const std::array<int, 3>& standard_streams);

}  // namespace ramify::os
