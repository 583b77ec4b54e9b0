#pragma once

#include <memory>

#include "launcher/client/cluster_allocation.h"
#include "launcher/client/state_directory.h"
#include "launcher/resources/slurm_bootstrap.h"
#include "launcher/spec/enclosing_job.h"

namespace ramify::resources {

// What a step asks of whoever hands out hosts.
struct AllocationRequest {
  sched::Request step;           // Empty for all of its job, or of its surroundings.
  proto::Submission submission;  // For where it needs one of its own.
  bool job_is_sized = false;     // Otherwise it has the step's size.
  std::string program;
  bool overlaps = false;
  bool dry_run = false;
  std::optional<Duration> busy_timeout;  // For hosts that are busy.
  int status_if_busy = status::own_failure;

  std::optional<std::string> state;
  std::optional<std::string> job_id;  // A job's name. Empty for none, and unset for the caller's.
  std::optional<std::string> config;
  bool use_virtual_hosts = false;
};

// The hosts that a step has been given, and the way onto them.
struct HeldAllocation {
  std::vector<spec::Node> nodes;  // The slots are what the step was given.
  bool is_virtual = false;
  std::vector<spec::Node> universe;  // Where spawned ranks may run, if that is more than `hosts`.
  std::optional<proto::Job> job;     // Made up, if no controller or other manager has one.
  std::uint32_t step = 0;
  std::uint32_t gpus_per_host = 0;  // On the first or, in a step of Slurm's, the most on any.
  std::uint32_t gpus_per_rank = 0;

  // For the launcher to enforce, where no node daemon does.
  std::optional<Duration> time_limit;
  std::uint64_t memory_limit = 0;

  std::optional<proto::StepCredential> credential;                 // Its doors are by host.
  std::vector<proto::StepCredential::NodeEndpoint> job_endpoints;  // By host of the universe.
  std::unique_ptr<client::ClusterAllocation> handle;
  std::string srun;  // Slurm's own. It starts porters once they are needed.
  std::unique_ptr<SlurmBootstrap> proxies;
};

using AllocationResult = tl::expected<HeldAllocation, StepResult>;

// Whose hosts a wish would get, in the order in which they are looked for.
enum class Provider { config_file, job, cluster, enclosing_job, default_config, this_machine };
Provider choose_provider(const AllocationRequest& request, const spec::InvocationContext& caller);

AllocationResult acquire(const AllocationRequest& request, const spec::InvocationContext& caller);

// All of a job's nodes, or with no job the cluster's, whatever else runs there.
AllocationResult acquire_every_node(const client::StateDirectory& folder, const std::string& job,
                                    const std::string& program);

// A step of Slurm's own, which it sizes and queues by these options.
AllocationResult acquire_slurm_step(const std::string& srun, std::span<const spec::SrunCall> calls,
                                    const spec::InvocationContext& caller);

// Puts the step's ranks where the venue says.
void fill(const HeldAllocation& allocation, spec::StepSpec& request);

// Hosts that the request names, and the venue lacks, are reached by ssh.
Result<int> launch_in(HeldAllocation& allocation, spec::StepSpec request,
                      spec::InvocationContext caller);

// Runs "ramify WORD" as a step of one rank on each host, and returns each one's line of output.
Result<std::vector<std::string>> query_hosts(HeldAllocation& allocation,
                                             std::vector<spec::Node> hosts, const std::string& word,
                                             const spec::InvocationContext& caller);
// For that rank.
int print_host_reply(std::string_view line);

}  // namespace ramify::resources
