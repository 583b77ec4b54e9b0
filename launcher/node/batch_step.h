#pragma once

#include <csignal>
#include <span>

#include "cgroup/cgroup.h"
#include "launcher/node/resource_map.h"

// A job's batch step, which runs its script.
namespace ramify::node {

// The daemon sends these to the keepers of batch and extern steps. They are real-time signals,
// because a site's Slurm sends the usual ones to every process of its job. SIGTERM to such a keeper
// kills the step at once.
inline constexpr int end_signal = NSIG - 2;    // The step's processes get SIGTERM.
inline constexpr int relay_signal = NSIG - 3;  // Its value is a signal for the script.

// Sends SIGTERM, and then SIGCONT so that a stopped process can act on it.
void terminate_all(std::span<const cgroup::Process> processes);

// The keeper of the script. Before end_signal, the daemon writes a message for the job's output to
// its standard input. It writes the JobResult to its standard output, and returns its own exit
// status, which is 0 if it leaves no process behind.
int run_batch_step(const proto::JobStart& start, const std::string& node,
                   const ResourceMap& resource_map,
                   const std::optional<cgroup::Cgroup>& step_cgroup);

}  // namespace ramify::node
