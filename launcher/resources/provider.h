#pragma once

// A provider is a source of hosts. It reads the resources of a JobSpec and returns an allocation,
// and it refuses whatever part of them it cannot honour.

#include <memory>

#include "launcher/client/cluster_allocation.h"
#include "launcher/resources/slurm_bootstrap.h"
#include "launcher/spec/job_spec.h"

namespace ramify::resources {

using spec::InvocationContext;
using spec::Node;
using spec::Resources;

enum class Provider {
  host_list,      // -H, --hostfile, or a number of virtual hosts.
  config_file,    // The nodes of a slurm.conf, with no controller.
  job,            // A step in a job of a Ramify cluster.
  cluster,        // A new job in a Ramify cluster.
  enclosing_job,  // The job of Slurm, PBS, LSF or Grid Engine in which the caller runs.
  this_machine,
};

// An allocation, with what keeps it for as long as this object lives.
struct HeldAllocation {
  spec::Allocation allocation;
  std::optional<proto::Job> job;  // A made-up one, if the scheduler ran without a controller.
  std::unique_ptr<client::ClusterAllocation> handle;

  // The nodes of the surrounding job. Agents start there through node daemons or Slurm proxies.
  std::vector<Node> job_nodes;
  std::optional<proto::StepCredential> credential;
  bool job_is_virtual = false;
  std::string srun;  // Slurm's own, until it has started the proxies.
  std::unique_ptr<SlurmBootstrap> proxies;
  bool outlives_nodes = false;  // The proxies that are yet to start must outlive a lost node.

  // Starts the proxies, and takes the job's nodes and credential from them.
  Status start_proxies(const std::string& path_of_srun, std::span<const spec::SrunCall> calls,
                       Duration timeout, const InvocationContext& context);
  std::uint32_t step_id() const { return credential ? credential->step() : 0; }
};

using AllocationResult = tl::expected<HeldAllocation, StepResult>;

Provider choose_provider(const Resources& wanted, const InvocationContext& context);

// Outside any other manager's job, the provider `enclosing_job` gives no nodes. With an empty
// job id, the provider `job` gives one slot on each node of the cluster, whatever else runs there.
AllocationResult acquire(Provider provider, const Resources& wanted,
                         const InvocationContext& context);

// The same, for a step that may outlive hosts. A job that is created for such a step does so too.
AllocationResult acquire_for_step(Provider provider, const spec::JobSpec& job_spec,
                                  const InvocationContext& context);

// A step of Slurm's own, which Slurm sizes and queues by the options in these calls.
AllocationResult acquire_slurm_step(const std::string& srun, std::span<const spec::SrunCall> calls,
                                    const spec::JobSpec& job_spec,
                                    const InvocationContext& context);

// Puts the step on these hosts instead. Any that the surrounding job lacks is reached by ssh.
void use_hosts(HeldAllocation& held, std::vector<Node> hosts, bool are_virtual);

// Whether the request says something that a plain list of hosts and slots cannot honour.
bool needs_scheduler(const proto::ResourceRequest& request);

// What a controller is sent to create the job.
proto::Submission submission_of(const Resources& wanted);

// The two providers that have files of their own. The first runs the scheduler in this process, and
// counts every node in service as idle. The second asks a controller.
Result<HeldAllocation> acquire_from_inventory(const proto::ClusterConfig& config,
                                              const Resources& wanted);
AllocationResult acquire_from_cluster(Provider provider, const Resources& wanted,
                                      const InvocationContext& context);
// What the second sends for a step, and what it makes of the answer.
proto::StepRequest step_request_of(const Resources& wanted, const std::string& job);
HeldAllocation allocation_of(const proto::StepGrant& grant);

}  // namespace ramify::resources
