#pragma once

#include <csignal>

#include "launcher/node/resource_map.h"

// The keepers of a job's "batch" and "extern" steps. Each runs in a process that a node daemon has
// forked, and returns that process's status, which is 0 if it leaves nothing behind.
//
// Standard input is a socket to the daemon. To end the step, the daemon writes why, and sends
// end_signal. SIGTERM cuts the grace short.
namespace ramify::node {

// Real-time ones, since a site's Slurm sends the usual ones to every process of its job.
inline constexpr int end_signal = NSIG - 2;
inline constexpr int relay_signal = NSIG - 3;  // Its value is a signal for the script.

// At the end it writes the script's Ending to the daemon.
int run_batch_step(const proto::JobStart& start, const std::string& node,
                   const ResourceMap& resource_map);

// It writes a byte to the daemon once the process is in its care.
int run_extern_step(pid_t pid, const proto::ResourceSet& resources,
                    const ResourceMap& resource_map);

}  // namespace ramify::node
