#pragma once

#include "cgroup/cgroup.h"
#include "launcher/node/resource_map.h"

// A job's batch step, which runs its script.
namespace ramify::node {

// The body of the script's keeper. Before end_signal, the daemon writes a message for the job's
// output to its standard input. It writes the JobResult to its standard output, and returns its own
// exit status, which is 0 if it leaves no process behind.
int run_batch_step(const proto::JobStart& start, const std::string& node,
                   const ResourceMap& resource_map,
                   const std::optional<cgroup::Cgroup>& step_cgroup);

// What the keeper is to write to the script's standard error when the job is ended.
std::string end_notice(const proto::JobStart& start, const std::string& node,
                       const proto::JobResult& result);

}  // namespace ramify::node
