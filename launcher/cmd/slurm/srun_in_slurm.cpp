// The calls of a site's own srun, which sizes the step, and the choice of who binds its GPUs.

#include "base/environment.h"
#include "launcher/cmd/slurm/job_resolve.h"
#include "launcher/cmd/slurm/srun_request.h"
#include "launcher/spec/spares.h"

namespace ramify::cmd::slurm {
namespace {

// Ramify need not understand these, and would refuse some that a site's Slurm takes.
constexpr auto options_for_slurm_alone = std::to_array<JobOption>(
    {"gres", "gpus", "gpus-per-node", "gpus-per-socket", "ntasks-per-gpu", "gres-flags", "network",
     "resv-ports", "cpu-freq", "gpu-freq", "acctg-freq", "profile", "oom-kill-step"});
constexpr auto options_of_resources = std::to_array<JobOption>(
    {"cpus-per-gpu", "mem", "mem-per-cpu", "mem-per-gpu", "constraint", "prefer", "partition",
     "reservation", "overcommit", "mincpus", "ntasks-per-socket", "spread-job", "use-min-nodes",
     "exact", "whole", "oversubscribe"});
constexpr auto options_of_size =
    std::to_array<JobOption>({"nodes", "ntasks", "ntasks-per-node", "distribution", "relative"});
constexpr auto options_of_whole_step = std::to_array<JobOption>(
    {"time", "jobid", "job-name", "export", "overlap", "immediate", "quiet"});

void forward_explicit_options(Strings& arguments, const JobOptions& options,
                              std::span<const JobOption> names) {
  for (const JobOption name : names) {
    if (!options.is_explicit(name)) continue;
    const std::string value = *options.text(name);
    arguments.push_back(fmt::format("--{}{}{}", name.name(), value.empty() ? "" : "=", value));
  }
}

template <class Value>
void add_unless_empty(Strings& arguments, std::string_view name, const Value& value) {
  if (value != Value()) arguments.push_back(fmt::format("--{}={}", name, value));
}

void add_setting(Strings& arguments, std::string_view name,
                 const std::optional<JobSetting>& setting) {
  if (setting) add_unless_empty(arguments, name, setting->text);
}

// The site's srun gets these two as options, so that it allocates exactly what Ramify binds.
void inherit_per_task(Component& component, const SiteSlurm& site, Words environment) {
  JobSettings& settings = component.settings;
  if (settings.cpus_per_task && component.options.is_inherited(settings.cpus_per_task->id))
    settings.cpus_per_task.reset();
  const auto is_set = [&](auto name) { return find_variable(environment, name).has_value(); };
  const auto names =
      words("SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_GPUS_PER_TASK");
  if (std::ranges::none_of(names, is_set)) return;  // Asking for the release costs a process.
  const TresPerTask inherited = inherited_per_task(site.release(), environment);
  if (!inherited.cpus.empty() && !settings.cpus_per_task && !component.options.has("cpus-per-gpu"))
    settings.cpus_per_task = JobSetting{"cpus-per-task", inherited.cpus};
  if (!inherited.gpus.empty() && !settings.gpus_per_task)
    settings.gpus_per_task = JobSetting{"gpus-per-task", inherited.gpus};
}

void forget_gpu_binding(Component& component) {
  component.settings.gpus_per_task = component.settings.gpu_bind = std::nullopt;
  component.options.erase({"accel-bind"});
}

// All the ranks of a node run below one of Slurm's tasks, and none of those tasks is pinned. So
// Slurm binds well unless it confines that task to its GPUs, or chooses them by the task's CPUs.
// `needs_unbinding` tells that Ramify could bind only after --gpu-bind=none.
bool slurm_should_bind(std::string_view method, bool needs_unbinding, const SiteSlurm& site,
                       JobOptions& options) {
  const auto plugins = site.task_plugins();
  if (plugins && plugins->constrain_devices) return false;
  const bool follows_cpus = method.find("closest") != npos || method.find("single") != npos;
  if (plugins && !(follows_cpus && plugins->pin_tasks)) return true;
  if (!needs_unbinding || site.release().lists_unbound_gpus()) return false;
  // With neither a list nor a cgroup, Ramify would take the GPUs of other jobs for the step's.
  if (!plugins) {
    options.warn(
        "'scontrol show config' gave no answer. If Slurm confines each task to its GPUs, some "
        "ranks will not be able to open theirs. Check that Slurm's own scontrol is on PATH");
  }
  return true;
}

void choose_who_binds_gpus(Component& component, bool is_alone, const SiteSlurm& site,
                           Words environment) {
  JobOptions& options = component.options;
  std::optional<JobSetting>& gpu_bind = component.settings.gpu_bind;
  const auto typed_or_inherited = [&](JobOption option, std::string_view variable) {
    return options.text_or(option, std::string(find_variable(environment, variable).value_or("")));
  };
  if (lowercase(typed_or_inherited("gres", "SLURM_GRES")) == "none")
    return forget_gpu_binding(component);
  const std::string tasks_per_gpu = typed_or_inherited("ntasks-per-gpu", "SLURM_NTASKS_PER_GPU");
  const bool binds_by_default = !tasks_per_gpu.empty() || component.settings.gpus_per_task;
  if (!gpu_bind && !binds_by_default && options.text_or("accel-bind").find('g') != npos)
    gpu_bind = JobSetting{"accel-bind", "closest"};
  const std::string asked = gpu_bind ? gpu_bind->text : "";
  if (asked.empty() && !binds_by_default) return;

  const std::string method =
      asked.empty() && !tasks_per_gpu.empty() ? "single:" + tasks_per_gpu : asked;
  const bool has_one_task = options.is_explicit("ntasks") && options.text("ntasks") == "1";
  if ((is_alone && has_one_task) ||
      slurm_should_bind(lowercase(method), binds_by_default, site, options)) {
    add_unless_empty(component.slurm_options, "gpu-bind", asked);
    return forget_gpu_binding(component);
  }
  if (binds_by_default) component.slurm_options.emplace_back("--gpu-bind=none");
  if (method != asked) gpu_bind = JobSetting{"ntasks-per-gpu", method};
}

// Returns the job's variables that a typed option overrides. The site's srun must not see them.
std::string overridden_variables(const JobOptions& options, bool is_resized) {
  std::string names =
      options.has("external-launcher")
          ? "SLURM_GPUS SLURM_GPUS_PER_TASK SLURM_NTASKS_PER_GPU SLURM_TRES_PER_TASK "
          : "";
  for (const Option& option : srun_table.options()) {
    const bool is_size = std::ranges::count(options_of_size, JobOption(option)) > 0;
    if (!is_size || (options.has(JobOption(option)) && !is_resized)) continue;
    for (const std::string& name : variables_of(option, srun_table)) names += name + ' ';
  }
  return names;
}

// The components share nodes, so the step has room for the largest tasks among them.
void add_merged_size(Strings& arguments, const Request& request) {
  const auto gpus_per_task = [](std::string_view word) {
    const auto count = parse_number<std::uint32_t>(word.substr(word.find_last_of(":=") + 1));
    return word.starts_with("--gpus-per-task=") ? count.value_or(0) : 0;
  };
  const auto largest = std::ranges::max_element(arguments, {}, gpus_per_task);
  if (largest != arguments.end() && gpus_per_task(*largest) > 0)
    arguments.push_back(std::string(*largest));
  add_unless_empty(arguments, "ntasks", request.ranks());
  add_unless_empty(arguments, "ntasks-per-node", request.ranks_per_node());
  add_unless_empty(arguments, "cpus-per-task", request.cpus_per_rank());
  if (request.min_nodes() > 0)
    arguments.push_back(fmt::format("--nodes={}-{}", request.min_nodes(), request.max_nodes()));
}

void add_size(Strings& arguments, const JobOptions& options, const JobSettings& settings) {
  forward_explicit_options(arguments, options,
                           std::to_array<JobOption>({"nodes", "ntasks-per-node", "relative"}));
  if (!options.is_inherited("ntasks")) add_setting(arguments, "ntasks", settings.tasks);
  if (!options.is_inherited("distribution"))
    add_setting(arguments, "distribution", settings.distribution);
}

spec::SrunCall call_for(std::span<const Component> parts, const Request& request,
                        const JobOptions& first, const JobSpec& whole, const JobContext& context) {
  const JobOptions& options = parts.front().options;
  const spec::Resources& wanted = whole.resources;
  // The size is then the request's, and not the one that was typed or inherited.
  const bool is_resized =
      parts.size() > 1 ||
      (wanted.spares > 0 && !spec::SpareTerms::of(wanted).takes_size_of_job(wanted.request));
  spec::SrunCall call{.environment = spec::environment_for_srun(
                          context.caller.environment, overridden_variables(options, is_resized)),
                      .outlives_nodes = spec::outlives_hosts(whole)};
  call.exported = exported(first, call.environment, false);
  Strings& arguments = call.options;
  for (const Component& part : parts)
    std::ranges::copy(part.slurm_options, std::back_inserter(arguments));
  is_resized ? add_merged_size(arguments, request)
             : add_size(arguments, options, parts.front().settings);
  if (is_resized || !options.has("relative"))
    add_unless_empty(arguments, "nodelist", request.required_hosts());
  add_unless_empty(arguments, "exclude", request.excluded_hosts());
  // These can also come from --hint and --extra-node-info.
  add_unless_empty(arguments, "sockets-per-node", request.min_sockets());
  add_unless_empty(arguments, "cores-per-socket", request.min_cores_per_socket());
  add_unless_empty(arguments, "threads-per-core", request.threads_per_core());
  add_unless_empty(arguments, "ntasks-per-core", request.ranks_per_core());
  if (const auto group = parts.front().group) {
    call.component = *group;
    arguments.push_back(fmt::format("--het-group={}", *group));
  }
  forward_explicit_options(arguments, first, options_of_whole_step);
  if (wanted.overlaps && !first.is_explicit("overlap")) arguments.emplace_back("--overlap");
  if (leaves_pmi_to_slurm(first)) arguments.push_back("--mpi=" + *first.text("mpi"));
  if (options.has("external-launcher")) call.set_external_launcher();
  return call;
}

}  // namespace

TresPerTask inherited_per_task(spec::SlurmRelease release, Words environment) {
  const auto variable = [&](auto name) { return find_variable(environment, name).value_or(""); };
  TresPerTask tres =
      TresPerTask::parse(release.reads_tres_per_task() ? variable("SLURM_TRES_PER_TASK") : "");
  if (const auto cpus = variable(release.cpus_per_task_variable()); !cpus.empty()) tres.cpus = cpus;
  if (const auto gpus = variable("SLURM_GPUS_PER_TASK"); !gpus.empty()) tres.gpus = gpus;
  return tres;
}

void leave_resources_to_slurm(Component& component, bool is_alone, const SiteSlurm& site,
                              const JobContext& context) {
  JobOptions& options = component.options;
  Strings& arguments = component.slurm_options;
  const Strings environment =
      component.group ? environment_of_group(context.caller.environment, *component.group)
                      : context.caller.environment;
  if (options.has("external-launcher")) {
    arguments = site.options_for_all_gpus(environment);
    return;
  }
  inherit_per_task(component, site, environment);

  add_unless_empty(arguments, "tres-per-task", component.settings.other_tres);
  add_setting(arguments, "cpus-per-task", component.settings.cpus_per_task);
  add_setting(arguments, "gpus-per-task", component.settings.gpus_per_task);
  forward_explicit_options(arguments, options, options_for_slurm_alone);
  forward_explicit_options(arguments, options, options_of_resources);
  // For a step, --exact means the same, and Slurm accepts it beside the --overlap of a nested step.
  if (options.is_explicit("exclusive") && !options.has("whole")) arguments.emplace_back("--exact");

  choose_who_binds_gpus(component, is_alone, site, environment);
  for (const JobOption name : options_for_slurm_alone) options.erase({name});
}

bool leaves_pmi_to_slurm(const JobOptions& options) { return options.text("mpi") == "cray_shasta"; }

Result<std::vector<spec::SrunCall>> calls_to_slurm(std::span<const Component> components,
                                                   const JobSpec& whole,
                                                   const JobContext& context) {
  const JobOptions& first = components.front().options;
  const auto group = components.front().group;
  const std::string count = context.variable(
      group ? fmt::format("SLURM_JOB_NUM_NODES{}{}", spec::het_group_suffix, *group)
            : "SLURM_JOB_NUM_NODES");
  const auto request =
      spec::with_spares(whole.resources.request, spec::SpareTerms::of(whole.resources),
                        first.has("jobid") ? std::nullopt : parse_number<std::uint32_t>(count));
  if (!request) return fail(request.error());
  if (!group || components.size() == 1)
    return std::vector{call_for(components, *request, first, whole, context)};
  std::vector<spec::SrunCall> calls;
  for (const Component& each : components)
    calls.push_back(call_for({&each, 1}, each.request, first, whole, context));
  return calls;
}

}  // namespace ramify::cmd::slurm
