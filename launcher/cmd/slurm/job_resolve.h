#pragma once

#include "launcher/cmd/slurm/job_request.h"
#include "launcher/spec/job_spec.h"

// The jobs that sbatch and salloc ask for. A heterogeneous job has several components, each with
// nodes of its own, and any other job has one.
namespace ramify::cmd::slurm {

// The options of sbatch or salloc, by component. There is always a first, which also has the
// options for the whole job.
class HetJobOptions {
 public:
  explicit HetJobOptions(const OptionTable& table) : table_(&table) { add_component(); }

  JobOptions& first() { return components_.front(); }
  std::span<JobOptions> components() { return components_; }
  void add_component() { components_.emplace_back(*table_); }

  // Adds the variables to each component, and then the options that stand between colons. Returns
  // the operands.
  Words add_line(Words environment, Words arguments);
  // Calls OptionParser::exit_early() for each component.
  std::optional<int> exit_early();

 private:
  void share_options();

  const OptionTable* table_;
  std::vector<JobOptions> components_;
};

// Turns the options of sbatch or salloc into a JobSpec, with the job's resources and environment.
// It does no I/O, and records errors in the options.
JobSpec resolve_job(HetJobOptions& job, const JobContext& context);

// Returns one request for all the components.
Request join_components(std::vector<Request> components);

// Replaces the first component's variables by those of `group`. The job's id stays.
Strings environment_of_group(Strings environment, std::uint32_t group);

}  // namespace ramify::cmd::slurm
