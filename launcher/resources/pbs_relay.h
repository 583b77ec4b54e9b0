#pragma once

#include <span>
#include <string>

// Makes a remote shell of pbs_tmrsh or pbsdsh. A task that these start reads /dev/null, writes to
// the job's output files, and gets nothing from its caller but arguments, which anybody can read.
//
// So the relay listens on a port, and leaves a key for one connection in a file that only the user
// can read. The task reads the key, connects, and runs "ramify ROLE". That link carries the role's
// standard streams and its exit status. PBS_JOBCOOKIE cannot serve as the key, because PBS draws it
// from a generator whose seed has 20 bits.

namespace ramify::resources {

// "ramify pbs-relay ROLE HOST TOOL [OPTION...]". Returns the role's status, or else the tool's.
int run_pbs_relay(std::span<const std::string> arguments);

// "ramify pbs-task ROLE PORT ADDRESS[,ADDRESS...] KEY_FILE...", which the relay has PBS run.
int run_pbs_task(std::span<const std::string> arguments);

}  // namespace ramify::resources
