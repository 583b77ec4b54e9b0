#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/layout.h"
#include "launcher/spec/invocation_context.h"

// How to ask a site's own Slurm for tasks, from within one of its jobs.
namespace ramify::spec {

// Whether Slurm is configured on this machine.
bool has_slurm(Environment environment);
// The first command of that name on PATH that is not Ramify. Empty if there is none.
std::string find_slurm_command(std::string_view command, Environment environment);

// The value of a job's variable. For a heterogeneous job, Slurm's salloc sets only the variables of
// the components, so this falls back to that of the first.
std::string job_variable(Environment environment, std::string_view name);

// A version of Slurm, and the behaviours that differ between versions.
struct SlurmRelease {
  std::uint32_t year = 0;
  std::uint32_t month = 0;

  // Reads the output of 'srun --version'. A release that cannot be read counts as the newest.
  static SlurmRelease parse(std::string_view text);
  static SlurmRelease of(const std::string& srun, Environment environment);

  // The variable from which its srun takes --cpus-per-task.
  std::string_view cpus_per_task_variable() const;
  bool reads_tres_per_task() const { return *this >= SlurmRelease{23, 2}; }
  bool has_external_launcher() const { return *this >= SlurmRelease{23, 11}; }
  // Before 23.11, --gpu-bind=none unsets CUDA_VISIBLE_DEVICES and its kin.
  bool lists_unbound_gpus() const { return *this >= SlurmRelease{23, 11}; }

  auto operator<=>(const SlurmRelease&) const = default;
};

// One run of Slurm's srun.
struct SrunCall {
  std::vector<std::string> options;
  std::vector<std::string> environment;
  std::optional<std::vector<std::string>> exported;  // The tasks' environment, if it differs.
  std::uint32_t component = 0;                       // Of a heterogeneous job.
  bool outlives_nodes = false;                       // The step goes on if a node fails.

  void set_external_launcher();
  std::vector<std::string> command(const std::string& srun,
                                   const std::vector<std::string>& program) const;
};

// Removes the variables that would have srun do what Ramify does for its ranks, such as to label
// their output or pin them, and those in `also_hidden`, for every component of the job.
std::vector<std::string> environment_for_srun(Environment environment,
                                              std::string_view also_hidden);

// What Slurm's TaskPlugin does to a task.
struct TaskPlugins {
  bool constrain_devices = false;  // A task can open only the GPUs that Slurm has bound to it.
  bool pin_tasks = false;

  // Reads the output of 'scontrol show config'. Returns nothing if that names no TaskPlugin.
  static std::optional<TaskPlugins> parse(std::string_view config);
  static std::optional<TaskPlugins> of(Environment environment);
};

// Whether the job asked for its GPUs in a way that does not give a step of one task on each node
// all of them, as with --gpus-per-task.
bool has_gpus_not_by_node(Environment environment);
// The options that such a step needs, beside SLURM_EXTERNAL_LAUNCHER, to get them all the same.
std::vector<std::string> options_for_all_gpus(const std::string& srun, Environment environment);

// A step of one task on each of `nodes`, which shares all that the job has there.
SrunCall external_launcher_step(std::span<const std::string> nodes,
                                std::vector<std::string> gpu_options, Environment environment);

// The value of SLURM_CLUSTER_NAME that tells a job of Ramify's from one of Slurm's.
inline constexpr std::string_view ramify_cluster_name = "ramify";

inline constexpr std::string_view het_group_suffix = "_HET_GROUP_";

// "16(x2),4" for 16, 16 and 4.
std::string fold_counts(const Counts& counts);
Result<Counts> expand_counts(std::string_view text);

}  // namespace ramify::spec
