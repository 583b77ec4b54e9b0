#pragma once

// Asks processes to end, in such a way that each one's handler runs, even if it is stopped.

#include <functional>
#include <span>
#include <vector>

#include "cgroup/process_table.h"

namespace ramify::cgroup {

// Orders the processes so that each comes after its parent. A shell that is signalled after its
// last command has died of the same signal may exit without running its trap.
std::vector<Process> parents_first(std::vector<Process> processes);

// Continues the processes that are stopped, and calls `send`, which is to signal them all.
void signal_and_continue(std::span<const Process> processes, const std::function<void()>& send);

// Does both of those for SIGTERM.
void terminate_all(std::vector<Process> processes);

}  // namespace ramify::cgroup
