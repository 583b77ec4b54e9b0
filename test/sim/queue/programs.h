#pragma once

// Models of what users run: commands, salloc, and scripts that start steps with srun.

#include <functional>
#include <string>

#include "test/sim/queue/cluster.h"
#include "test/sim/queue/process.h"

namespace ramify::sim::queue {

// Sends the request from the login host, and again to each controller until one answers.
void run_command(Cluster& cluster, const RpcRequest& request,
                 const std::function<void(const RpcResponse&)>& on_answer);
// Holds an allocation from the login host, and runs a script in it.
void run_salloc(Cluster& cluster, const RpcRequest& request, SubmissionFacts& facts);
// The script works for some time, waits for its steps, and exits with any status.
Process& run_script(Cluster& cluster, Host host, const std::string& job);

}  // namespace ramify::sim::queue
