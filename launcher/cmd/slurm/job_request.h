#pragma once

#include "launcher/client/messages.pb.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/spec/invocation_context.h"

// What the options that srun, sbatch and salloc share ask for. Faults go to the Choices.
namespace ramify::cmd::slurm {

// Where --gpus is more than one node has and nothing says how many nodes, chooses the fewest.
void spread_gpus(JobOptions& options, const spec::InvocationContext& caller);
// With the hosts of -w in the order given, repeats included.
proto::ResourceRequest read_request(JobOptions& options);
// The same for a job, which with --overcommit has less than its tasks.
proto::ResourceRequest for_job(proto::ResourceRequest request, const JobOptions& options);
// All but the request.
proto::Submission read_submission(JobOptions& options, const spec::InvocationContext& caller);

Result<int> parse_signal(std::string_view text);

// The variables that tell what a job, or one of its components, asked for.
std::vector<std::string> option_variables(const JobOptions& options,
                                          const proto::ResourceRequest& request);
// Drops the variables that describe the caller's own job or step, and adds those for a new job
// that do not depend on where it is put.
void describe_new_job(std::vector<std::string>& environment, const JobOptions& options,
                      const proto::ResourceRequest& request, const spec::InvocationContext& caller);

// What --export leaves of the environment. Only for sbatch does NAME=VALUE beat ALL.
std::vector<std::string> exported(const JobOptions& options,
                                  const std::vector<std::string>& environment, bool is_for_script);
// Leaves the limits that --propagate names. The rest are the agent's.
void propagate_limits(JobOptions& options, os::ProcessAttributes& heritage);
bool appends(JobOptions& options);

}  // namespace ramify::cmd::slurm
