#pragma once

#include "base/text.h"
#include "launcher/client/cluster_allocation.h"
#include "launcher/client/state_directory.h"

// What 'submit' and 'alloc' share with their namesakes from Slurm.
namespace ramify::cmd {

// From a line of shell, a file, a program or standard input.
Status load_script(proto::BatchScript& script, Words command,
                   const std::optional<std::string>& wrap, const spec::InvocationContext& caller);
// Makes it a batch job, whose script inherits from the caller.
void finalize_submission(proto::Submission& submission, spec::InvocationContext caller,
                         const std::optional<std::string>& directory);

// Runs a command in a job that has been taken, and ends the job with it. A cause that ends the job
// first gives the status.
StepResult run_in_job(client::ClusterAllocation& allocation, const proto::Job& job,
                      const client::StateDirectory& state, Words command,
                      spec::InvocationContext caller);

}  // namespace ramify::cmd
