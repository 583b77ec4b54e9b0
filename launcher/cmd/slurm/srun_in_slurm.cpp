#include "launcher/cmd/slurm/srun_in_slurm.h"

#include "base/environment.h"
#include "base/step_result.h"
#include "launcher/cmd/slurm/het_job.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/cmd/slurm/job_request.h"

namespace ramify::cmd::slurm {
namespace {

using Arguments = std::vector<std::string>;

// Ramify need not understand these, and would refuse some that a site's Slurm takes.
constexpr auto options_for_slurm_alone = std::to_array<JobOption>(
    {"gres", "gpus", "gpus-per-node", "gpus-per-socket", "ntasks-per-gpu", "gres-flags", "network",
     "resv-ports", "cpu-freq", "gpu-freq", "acctg-freq", "profile", "oom-kill-step"});
constexpr auto options_of_resources = std::to_array<JobOption>(
    {"cpus-per-task", "cpus-per-gpu", "gpus-per-task", "mem", "mem-per-cpu", "mem-per-gpu",
     "constraint", "overcommit", "ntasks-per-core", "ntasks-per-socket", "exact", "whole"});
constexpr auto options_of_size =
    std::to_array<JobOption>({"nodes", "ntasks", "ntasks-per-node", "distribution", "relative"});
constexpr auto options_of_whole_step = std::to_array<JobOption>(
    {"time", "jobid", "job-name", "export", "overlap", "immediate", "quiet"});

void add_typed(Arguments& arguments, const JobOptions& options, std::span<const JobOption> names) {
  for (const JobOption name : names) {
    if (!options.is_explicit(name)) continue;
    const std::string value = *options.text(name);
    arguments.push_back(fmt::format("--{}{}{}", name.name(), value.empty() ? "" : "=", value));
  }
}

template <class Value>
void add_unless_empty(Arguments& arguments, std::string_view name, const Value& value) {
  if (value != Value()) arguments.push_back(fmt::format("--{}={}", name, value));
}

// The real srun is told these outright, so that it allocates what Ramify binds.
void inherit_per_task(JobOptions& options, const std::string& srun,
                      std::span<const std::string> environment) {
  options.erase_inherited({"cpus-per-task"});
  const bool inherits = std::ranges::any_of(
      words("SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_GPUS_PER_TASK"),
      [&](std::string_view name) { return find_variable(environment, name).has_value(); });
  if (!inherits) return;  // Asking for the release takes a process.
  const TresPerTask inherited =
      inherited_per_task(spec::SlurmRelease::of(srun, environment), environment);
  if (!inherited.cpus.empty() && !options.has("cpus-per-task") &&
      !options.is_explicit("cpus-per-gpu"))
    options.set("cpus-per-task", inherited.cpus, "the job's --cpus-per-task");
  if (!inherited.gpus.empty() && !options.is_explicit("gpus-per-task"))
    options.set("gpus-per-task", inherited.gpus, "the job's --gpus-per-task");
}

void forget_gpu_binding(JobOptions& options) {
  options.erase({"gpus-per-task", "gpu-bind", "accel-bind"});
}

// All the ranks of a node run below one of Slurm's tasks, and none of those tasks is pinned. So
// Slurm binds well unless it confines that task to its GPUs, or chooses them by the task's CPUs.
// `needs_unbinding` tells that Ramify could bind only after --gpu-bind=none.
bool slurm_should_bind(std::string_view method, bool needs_unbinding, const std::string& srun,
                       std::span<const std::string> environment) {
  const auto plugins = spec::TaskPlugins::of(environment);
  if (plugins && plugins->constrain_devices) return false;
  const bool follows_cpus = method.find("closest") != npos || method.find("single") != npos;
  if (plugins && !(follows_cpus && plugins->pin_tasks)) return true;
  if (!needs_unbinding || spec::SlurmRelease::of(srun, environment).lists_unbound_gpus())
    return false;
  // With neither a list nor a cgroup, Ramify would take the GPUs of other jobs for the step's.
  if (!plugins) {
    print_error(
        {"'scontrol show config' gave no answer. If Slurm confines each task to its GPUs, some "
         "ranks will not be able to open theirs. Check that Slurm's own scontrol is on PATH"});
  }
  return true;
}

void choose_who_binds_gpus(Component& component, bool is_alone, const std::string& srun,
                           std::span<const std::string> environment) {
  JobOptions& options = component.options;
  if (lowercase(options.text("gres").value_or("")) == "none") return forget_gpu_binding(options);
  const std::string tasks_per_gpu =
      options.text("ntasks-per-gpu")
          .value_or(std::string(find_variable(environment, "SLURM_NTASKS_PER_GPU").value_or("")));
  const bool binds_unasked = !tasks_per_gpu.empty() || options.has("gpus-per-task");
  if (!options.has("gpu-bind") && !binds_unasked &&
      options.text("accel-bind").value_or("").find('g') != npos)
    options.set("gpu-bind", "closest", options.spelling("accel-bind"));
  const std::string asked = options.text("gpu-bind").value_or("");
  if (asked.empty() && !binds_unasked) return;

  const std::string method =
      asked.empty() && !tasks_per_gpu.empty() ? "single:" + tasks_per_gpu : asked;
  const bool has_one_task = options.is_explicit("ntasks") && options.text("ntasks") == "1";
  if ((is_alone && has_one_task) ||
      slurm_should_bind(lowercase(method), binds_unasked, srun, environment)) {
    add_unless_empty(component.slurm_options, "gpu-bind", asked);
    return forget_gpu_binding(options);
  }
  if (binds_unasked) component.slurm_options.emplace_back("--gpu-bind=none");
  if (method != asked) options.set("gpu-bind", method, "--ntasks-per-gpu");
}

// What a step inherits, and has lost to a typed option, must not reach the real srun either.
std::string variables_overruled(const JobOptions& options, bool is_merged) {
  std::string names =
      options.has("external-launcher")
          ? "SLURM_GPUS SLURM_GPUS_PER_TASK SLURM_NTASKS_PER_GPU SLURM_TRES_PER_TASK "
          : "";
  for (const Option& option : srun_table.options()) {
    const bool is_size = std::ranges::count(options_of_size, JobOption(option)) > 0;
    if (!is_size || (options.has(JobOption(option)) && !is_merged)) continue;
    for (const std::string& name : variables_of(option, srun_table)) names += name + ' ';
  }
  return names;
}

// The components share nodes, so the step has room for the largest tasks among them.
void add_merged_size(Arguments& arguments, const sched::Request& request) {
  const auto gpus_per_task = [](std::string_view argument) {
    if (!argument.starts_with("--gpus-per-task=")) return 0U;
    return parse_number<std::uint32_t>(argument.substr(argument.find_last_of(":=") + 1))
        .value_or(0);
  };
  const auto most = std::ranges::max_element(arguments, {}, gpus_per_task);
  if (most != arguments.end() && gpus_per_task(*most) > 0) arguments.push_back(std::string(*most));
  add_unless_empty(arguments, "ntasks", request.ranks());
  add_unless_empty(arguments, "ntasks-per-node", request.ranks_per_node());
  add_unless_empty(arguments, "cpus-per-task", request.cpus_per_rank());
  if (request.min_nodes() > 0)
    arguments.push_back(fmt::format("--nodes={}-{}", request.min_nodes(), request.max_nodes()));
}

spec::SrunCall call_for(std::span<const Component> parts, const sched::Request& request,
                        const JobOptions& first, const spec::InvocationContext& caller) {
  const JobOptions& options = parts.front().options;
  spec::SrunCall call{.environment = spec::environment_for_srun(
                          caller.environment, variables_overruled(options, parts.size() > 1))};
  call.exported = exported(first, call.environment, false);
  Arguments& arguments = call.options;
  for (const Component& part : parts)
    std::ranges::copy(part.slurm_options, std::back_inserter(arguments));
  parts.size() > 1 ? add_merged_size(arguments, request)
                   : add_typed(arguments, options, options_of_size);
  if (!options.has("relative")) add_unless_empty(arguments, "nodelist", request.required_hosts());
  add_unless_empty(arguments, "exclude", request.excluded_hosts());
  add_unless_empty(arguments, "threads-per-core", request.threads_per_core());
  if (parts.front().group) arguments.push_back(fmt::format("--het-group={}", *parts.front().group));
  add_typed(arguments, first, options_of_whole_step);
  if (leaves_pmi_to_slurm(first)) arguments.push_back("--mpi=" + *first.text("mpi"));
  if (options.has("external-launcher")) call.set_external_launcher();
  return call;
}

}  // namespace

TresPerTask inherited_per_task(spec::SlurmRelease release,
                               std::span<const std::string> environment) {
  const auto variable = [&](std::string_view name) {
    return find_variable(environment, name).value_or("");
  };
  TresPerTask tres =
      TresPerTask::parse(release.reads_tres_per_task() ? variable("SLURM_TRES_PER_TASK") : "");
  if (const auto cpus = variable(release.cpus_per_task_variable()); !cpus.empty()) tres.cpus = cpus;
  if (const auto gpus = variable("SLURM_GPUS_PER_TASK"); !gpus.empty()) tres.gpus = gpus;
  return tres;
}

void leave_resources_to_slurm(Component& component, bool is_alone, const std::string& srun,
                              const spec::InvocationContext& caller) {
  JobOptions& options = component.options;
  Arguments& arguments = component.slurm_options;
  const std::string other_tres = read_tres(options);
  const std::vector<std::string> environment =
      component.group ? environment_of_group(caller.environment, *component.group)
                      : caller.environment;
  if (options.has("external-launcher")) {
    arguments = spec::options_for_all_gpus(srun, environment);
    return;
  }
  inherit_per_task(options, srun, environment);

  add_unless_empty(arguments, "tres-per-task", other_tres);
  add_typed(arguments, options, options_for_slurm_alone);
  add_typed(arguments, options, options_of_resources);
  // It means the same for a step, and may stand beside the --overlap of a nested one.
  if (options.is_explicit("exclusive") && !options.has("whole")) arguments.emplace_back("--exact");

  choose_who_binds_gpus(component, is_alone, srun, environment);
  for (const JobOption name : options_for_slurm_alone) options.erase({name});
}

bool leaves_pmi_to_slurm(const JobOptions& options) { return options.text("mpi") == "cray_shasta"; }

std::vector<spec::SrunCall> calls_to_slurm(std::span<const Component> components,
                                           const sched::Request& whole,
                                           const spec::InvocationContext& caller) {
  const JobOptions& first = components.front().options;
  if (!components.front().group) return {call_for(components, whole, first, caller)};
  std::vector<spec::SrunCall> calls;
  for (const Component& each : components)
    calls.push_back(call_for({&each, 1}, each.request, first, caller));
  return calls;
}

}  // namespace ramify::cmd::slurm
