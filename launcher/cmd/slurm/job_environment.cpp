#include <unistd.h>

#include "base/environment.h"
#include "base/size.h"
#include "launcher/cmd/slurm/job_request.h"

namespace ramify::cmd::slurm {
namespace {

bool describes_job_or_step(std::string_view name) {
  constexpr std::array prefixes{
      "SLURM_JOB",    "SLURM_STEP",       "SLURM_ARRAY_", "SLURM_NODE",         "SLURM_NNODES",
      "SLURM_NTASKS", "SLURM_NPROCS",     "SLURM_TASKS_", "SLURM_TASK_PID",     "SLURM_CPUS_",
      "SLURM_MEM_",   "SLURM_GPU",        "SLURM_PROCID", "SLURM_LOCALID",      "SLURM_GTIDS",
      "SLURM_DIST",   "SLURM_OVERCOMMIT", "SLURM_HET_",   "SLURM_SRUN_",        "SLURM_LAUNCH_",
      "SLURMD_",      "SLURM_PACK_",      "SLURM_TRES_",  "SLURM_RESTART_COUNT"};
  const auto begins_name = [&](const char* prefix) { return name.starts_with(prefix); };
  return name.find("_HET_GROUP_") != npos || name.find("_PACK_GROUP_") != npos ||
         std::ranges::any_of(prefixes, begins_name);
}

// Commas within quotes belong to a value.
Strings split_exports(std::string_view text) {
  Strings items(1);
  char open_quote = 0;
  for (const char c : text) {
    const bool opens = open_quote == 0 && (c == '"' || c == '\'');
    if (opens || c == open_quote) open_quote = opens ? c : '\0';
    c == ',' && open_quote == 0 ? void(items.emplace_back()) : items.back().push_back(c);
  }
  return items;
}

}  // namespace

void start_job_environment(Strings& environment, const JobContext& context) {
  std::erase_if(environment,
                [](std::string_view entry) { return describes_job_or_step(variable_name(entry)); });
  set_slurm_variables(environment, "SUBMIT_DIR", context.caller.directory);
  set_slurm_variables(environment, "SUBMIT_HOST", context.caller.host_name);
  set_slurm_variables(environment, "JOB_USER", context.user);
  set_slurm_variables(environment, "JOB_UID", getuid());
  set_slurm_variables(environment, "JOB_GID", getgid());
}

Strings option_variables(const JobOptions& options, const JobSettings& settings,
                         const Request& request) {
  Strings variables;
  const auto add = [&](std::string_view name, const auto& value) {
    set_slurm_variables(variables, name, value);
  };
  for (const auto& [name, setting] :
       std::initializer_list<std::pair<const char*, std::optional<JobSetting>>>{
           {"CPUS_PER_TASK", settings.cpus_per_task},
           {"NTASKS NPROCS", settings.tasks},
           {"NTASKS_PER_NODE", options.setting("ntasks-per-node")},
           {"NTASKS_PER_CORE", options.setting("ntasks-per-core")},
           {"NTASKS_PER_SOCKET", options.setting("ntasks-per-socket")},
           {"GPUS", options.setting("gpus")},
           {"GPUS_PER_NODE", options.setting("gpus-per-node")},
           {"GPUS_PER_TASK", settings.gpus_per_task},
           {"CPUS_PER_GPU", options.setting("cpus-per-gpu")},
           {"GPU_BIND", settings.gpu_bind},
           {"MEM_BIND", options.setting("mem-bind")},
           {"DISTRIBUTION", settings.distribution},
           {"JOB_ACCOUNT", options.setting("account")},
           {"JOB_QOS", options.setting("qos")},
           {"JOB_RESERVATION", options.setting("reservation")},
           {"JOB_DEPENDENCY", options.setting("dependency")}}) {
    if (setting) add(name, setting->text);
  }
  if (request.threads_per_core() > 0 &&
      (options.has("threads-per-core") || options.has("extra-node-info")))
    add("THREADS_PER_CORE", request.threads_per_core());
  if (options.has("overcommit")) add("OVERCOMMIT", 1);
  if (options.has("mem")) add("MEM_PER_NODE", request.memory_per_node() / mebibyte);
  if (options.has("mem-per-cpu")) add("MEM_PER_CPU", request.memory_per_cpu() / mebibyte);
  if (options.has("mem-per-gpu")) add("MEM_PER_GPU", request.memory_per_gpu() / mebibyte);
  return variables;
}

Strings exported(const JobOptions& options, const Strings& environment, bool is_for_script) {
  const Strings items = split_exports(options.text_or("export", "ALL"));
  const bool takes_all = std::ranges::count(items, "all", lowercase) > 0;
  // Slurm would run a login shell to get these for a script.
  constexpr std::array login_variables{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG"};
  Strings kept;
  std::ranges::copy_if(environment, std::back_inserter(kept), [&](std::string_view entry) {
    const std::string_view name = variable_name(entry);
    return takes_all || name.starts_with("SLURM") || name.starts_with("RAMIFY_") ||
           std::ranges::count(items, name) > 0 ||
           (is_for_script && std::ranges::count(login_variables, name) > 0);
  });
  for (const std::string& item : items) {
    const bool yields = takes_all && !is_for_script && find_variable(kept, variable_name(item));
    if (variable_name(item) != item && !yields) set_variables(kept, std::span(&item, 1));
  }
  return kept;
}

void propagate_limits(JobOptions& options, os::ProcessAttributes& attributes) {
  // The index of each name is its RLIMIT_ constant.
  constexpr std::array<std::string_view, 10> names{"cpu", "fsize", "data",   "stack",   "core",
                                                   "rss", "nproc", "nofile", "memlock", "as"};
  const std::string list = lowercase(options.text_or("propagate"));
  if (list.empty() || list == "all") return;
  const std::vector<std::string_view> named = words(list, ",");
  for (const std::string_view name : named) {
    if (name != "none" && std::ranges::count(names, name) == 0)
      options.refuse("propagate", quote(name) + " is not a limit, such as STACK or NOFILE");
  }
  for (std::size_t resource = 0; resource < attributes.limits.size(); ++resource) {
    if (resource >= names.size() || std::ranges::count(named, names.at(resource)) == 0)
      attributes.limits[resource] = os::ProcessAttributes::unchanged_limit;
  }
}

bool appends(JobOptions& options) {
  const std::string mode = lowercase(options.text_or("open-mode", "truncate"));
  if (!mode.starts_with('a') && !mode.starts_with('t'))
    options.refuse("open-mode", "it must be append or truncate", exit_status::bad_usage);
  return mode.starts_with('a');
}

}  // namespace ramify::cmd::slurm
