#pragma once

#include <memory>

#include "launcher/cluster/allocation.h"
#include "launcher/cluster/state_folder.h"
#include "launcher/site/porters.h"
#include "launcher/site/surroundings.h"

namespace ramify::site {

// What a step asks of whoever hands out hosts.
struct Wish {
  sched::Request step;            // Empty for all of its job, or of its surroundings.
  cluster::wire::Submission job;  // For where it needs one of its own.
  bool job_is_sized = false;      // Otherwise it has the step's size.
  std::string program;
  bool overlaps = false;
  bool is_trial = false;
  std::optional<Duration> patience;  // For hosts that are busy.
  int status_if_busy = status::own_failure;

  std::optional<std::string> state;
  std::optional<std::string> within;  // A job's name. Empty for none, and unset for the caller's.
  std::optional<std::string> config;
  bool plays_config_here = false;
};

// The hosts that a step has been given, and the way onto them.
struct Venue {
  std::vector<HostSlots> hosts;  // The slots are what the step was given.
  bool hosts_are_virtual = false;
  std::vector<HostSlots> universe;  // Where spawned ranks may run, if that is more than `hosts`.
  std::optional<cluster::wire::Job> job;  // Made up, if no controller or other manager has one.
  std::uint32_t step = 0;
  std::uint32_t gpus_per_host = 0;  // On the first or, in a step of Slurm's, the most on any.
  std::uint32_t gpus_per_rank = 0;

  // For the launcher to enforce, where no node daemon does.
  std::optional<Duration> time_limit;
  std::uint64_t memory_limit = 0;

  std::optional<wire::Lease> lease;          // Its doors are by host.
  std::vector<wire::Lease::Door> job_doors;  // By host of the universe.
  std::unique_ptr<cluster::Allocation> allocation;
  std::string srun;  // Slurm's own. It starts porters once they are needed.
  std::unique_ptr<Porters> porters;
};

using Found = tl::expected<Venue, Verdict>;

// Whose hosts a wish would get, in the order in which they are looked for.
enum class Provider { named_file, job, cluster, surroundings, default_file, this_machine };
Provider provider_for(const Wish& wish, const Caller& caller);

Found find_venue(const Wish& wish, const Caller& caller);

// All of a job's nodes, or with no job the cluster's, whatever else runs there.
Found find_every_node(const cluster::StateFolder& folder, const std::string& job,
                      const std::string& program);

// A step of Slurm's own, which it sizes and queues by these options.
Found ask_real_slurm(const std::string& srun, std::span<const SrunCall> calls,
                     const Caller& caller);

// Puts the step's ranks where the venue says.
void fill(const Venue& venue, StepRequest& request);

// Hosts that the request names, and the venue lacks, are reached by ssh.
Result<int> launch_in(Venue& venue, StepRequest request, Caller caller);

// Runs "ramify WORD" as a step of one rank on each host, and returns each one's line of output.
Result<std::vector<std::string>> ask_hosts(Venue& venue, std::vector<HostSlots> hosts,
                                           const std::string& word, const Caller& caller);
// For that rank.
int answer_as_host(std::string_view line);

}  // namespace ramify::site
