#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "launcher/client/job_record.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"
#include "sched/config.h"
#include "sched/inventory.h"
#include "sched/node_requirement.h"

// Turns the options that srun, sbatch and salloc share into a request and an environment. Only
// JobContext does I/O. The functions record errors and warnings in the options.
namespace ramify::cmd::slurm {

using sched::Request;
using spec::JobSpec;

// All that the options of srun, sbatch and salloc refer to outside the command line. A command
// loads it first, so that resolving the options needs no I/O.
struct JobContext {
  spec::InvocationContext caller;
  std::string user = spec::current_user_name();
  sched::Time now = client::wall_clock();
  std::map<std::string, Result<std::string>, std::less<>> files;  // Their text, by path.
  std::optional<sched::Inventory> inventory;  // Only where --gpus may need several nodes.
  bool takes_any_partition = false;  // The cluster has no file, and so no partitions to get wrong.

  void load_file(const std::string& path);
  // Loads the files of hosts that the options name and, for a new job, the inventory.
  void load_for(const JobOptions& options, bool is_new_job);

  // Returns an empty string if the caller lacks the variable.
  std::string variable(std::string_view name) const;
};

using JobSetting = JobOptions::Setting;

// The trackable resources (TRES) of --tres-per-task, which Slurm has had since 23.02.
struct TresPerTask {
  std::string cpus;    // As for --cpus-per-task.
  std::string gpus;    // As for --gpus-per-task.
  std::string others;  // As they were written, between commas.

  // Parses "cpu=4,gres/gpu:a100=1,license/x=2". Releases before 24.05 write ':' for '='.
  static TresPerTask parse(std::string_view text);
};

// The settings that have more than one source.
struct JobSettings {
  std::optional<JobSetting> tasks;          // For srun, also from the file of --multi-prog.
  std::optional<JobSetting> cpus_per_task;  // Also from --tres-per-task.
  std::optional<JobSetting> gpus_per_task;  // Also from --tres-per-task.
  std::optional<JobSetting> gpu_bind;       // Also from --tres-bind.
  std::optional<JobSetting> nodefile;       // For srun, also from SLURM_HOSTFILE.
  std::optional<JobSetting> distribution;   // For srun, also from SLURM_HOSTFILE.
  std::string other_tres;                   // What --tres-per-task asks for beside CPUs and GPUs.

  bool is_arbitrary() const { return distribution && distribution->text.starts_with("arbitrary"); }
};

JobSettings read_settings(JobOptions& options);
// Ramify's own scheduler has no such resources.
void refuse_other_tres(const JobSettings& settings, JobOptions& options);

// The hosts of -w keep their order and their repeats.
Request read_request(JobOptions& options, const JobSettings& settings, const JobContext& context);
Strings required_hosts_of(const Request& request);
// Returns the request for a job that is to run these tasks. With --overcommit it asks for less.
Request for_job(Request request);
// Reads everything that describes a new job, except its request.
proto::Submission read_submission(JobOptions& options, const JobContext& context);

// Whether --no-kill is given, and not turned off.
bool asks_no_kill(const JobOptions& options);

// Records the command line, for sacct.
void set_submit_line(proto::Job& job, std::string_view command, Words arguments);

// Returns the GPUs that a value of --gres asks for, and adds its other resources to the request.
Result<sched::Gpus> read_gres(std::string_view text, Request& request);
Result<int> parse_signal(std::string_view text);

// Sets SLURM_NAME for each of the words in `names`.
void set_slurm_variables(Strings& environment, std::string_view names, const auto& value) {
  for (const std::string_view name : words(names))
    set_variables(environment, std::array{fmt::format("SLURM_{}={}", name, value)});
}

// Returns the variables that tell what a job, or one of its components, asked for.
Strings option_variables(const JobOptions& options, const JobSettings& settings,
                         const Request& request);
// Drops the variables of the caller's own job and step, and says who submits the new job.
void start_job_environment(Strings& environment, const JobContext& context);

// Returns what --export leaves of the environment. Only for a script does NAME=VALUE override ALL.
Strings exported(const JobOptions& options, const Strings& environment, bool is_for_script);
// Keeps the limits that --propagate names. For the others, the node's own limits apply.
void propagate_limits(JobOptions& options, os::ProcessAttributes& attributes);
// Reads --open-mode.
bool appends(JobOptions& options);

}  // namespace ramify::cmd::slurm
