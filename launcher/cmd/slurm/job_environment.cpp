#include <unistd.h>

#include "base/environment.h"
#include "base/size.h"
#include "launcher/cmd/slurm/job_request.h"

// What a job or a step inherits from its caller.
namespace ramify::cmd::slurm {
namespace {

bool describes_job_or_step(std::string_view name) {
  constexpr std::array beginnings{
      "SLURM_JOB",    "SLURM_STEP",       "SLURM_ARRAY_", "SLURM_NODE",         "SLURM_NNODES",
      "SLURM_NTASKS", "SLURM_NPROCS",     "SLURM_TASKS_", "SLURM_TASK_PID",     "SLURM_CPUS_",
      "SLURM_MEM_",   "SLURM_GPU",        "SLURM_PROCID", "SLURM_LOCALID",      "SLURM_GTIDS",
      "SLURM_DIST",   "SLURM_OVERCOMMIT", "SLURM_HET_",   "SLURM_SRUN_",        "SLURM_LAUNCH_",
      "SLURMD_",      "SLURM_PACK_",      "SLURM_TRES_",  "SLURM_RESTART_COUNT"};
  return name.find("_HET_GROUP_") != npos || name.find("_PACK_GROUP_") != npos ||
         std::ranges::any_of(beginnings,
                             [&](const char* beginning) { return name.starts_with(beginning); });
}

// Commas within quotes belong to a value.
std::vector<std::string> split_exports(std::string_view text) {
  std::vector<std::string> items(1);
  char open_quote = 0;
  for (const char c : text) {
    if (c == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (c == '"' || c == '\'')) {
      open_quote = c;
    }
    c == ',' && open_quote == 0 ? void(items.emplace_back()) : items.back().push_back(c);
  }
  return items;
}

}  // namespace

void describe_new_job(std::vector<std::string>& environment, const JobOptions& options,
                      const proto::ResourceRequest& request,
                      const spec::InvocationContext& caller) {
  std::erase_if(environment,
                [](std::string_view entry) { return describes_job_or_step(variable_name(entry)); });
  set_variables(environment, std::array{"SLURM_SUBMIT_DIR=" + caller.directory,
                                        "SLURM_SUBMIT_HOST=" + caller.host_name,
                                        "SLURM_JOB_USER=" + spec::current_user_name(),
                                        fmt::format("SLURM_JOB_UID={}", getuid()),
                                        fmt::format("SLURM_JOB_GID={}", getgid())});
  set_variables(environment, option_variables(options, request));
}

std::vector<std::string> option_variables(const JobOptions& options,
                                          const proto::ResourceRequest& request) {
  struct OptionVariable {
    JobOption option;
    std::string_view name;
  };
  std::vector<std::string> variables;
  for (const auto& [option, name] :
       std::initializer_list<OptionVariable>{{"cpus-per-task", "CPUS_PER_TASK"},
                                             {"ntasks", "NTASKS"},
                                             {"ntasks", "NPROCS"},
                                             {"ntasks-per-node", "NTASKS_PER_NODE"},
                                             {"ntasks-per-core", "NTASKS_PER_CORE"},
                                             {"ntasks-per-socket", "NTASKS_PER_SOCKET"},
                                             {"threads-per-core", "THREADS_PER_CORE"},
                                             {"gpus", "GPUS"},
                                             {"gpus-per-node", "GPUS_PER_NODE"},
                                             {"gpus-per-task", "GPUS_PER_TASK"},
                                             {"cpus-per-gpu", "CPUS_PER_GPU"},
                                             {"gpu-bind", "GPU_BIND"},
                                             {"mem-bind", "MEM_BIND"},
                                             {"distribution", "DISTRIBUTION"},
                                             {"account", "JOB_ACCOUNT"},
                                             {"qos", "JOB_QOS"},
                                             {"reservation", "JOB_RESERVATION"},
                                             {"dependency", "JOB_DEPENDENCY"}}) {
    if (options.has(option))
      variables.push_back(fmt::format("SLURM_{}={}", name, *options.text(option)));
  }
  if (options.has("overcommit")) variables.emplace_back("SLURM_OVERCOMMIT=1");
  if (options.has("mem"))
    variables.push_back(fmt::format("SLURM_MEM_PER_NODE={}", request.memory_per_node() / mebibyte));
  if (options.has("mem-per-cpu"))
    variables.push_back(fmt::format("SLURM_MEM_PER_CPU={}", request.memory_per_cpu() / mebibyte));
  return variables;
}

std::vector<std::string> exported(const JobOptions& options,
                                  const std::vector<std::string>& environment, bool is_for_script) {
  const std::vector<std::string> items = split_exports(options.text("export").value_or("ALL"));
  const bool takes_all = std::ranges::count(items, "all", lowercase) > 0;
  // Slurm would log in to find these for a script.
  constexpr std::array of_a_login{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG"};
  std::vector<std::string> kept;
  std::ranges::copy_if(environment, std::back_inserter(kept), [&](std::string_view entry) {
    const std::string_view name = variable_name(entry);
    return takes_all || name.starts_with("SLURM") || name.starts_with("RAMIFY_") ||
           std::ranges::count(items, name) > 0 ||
           (is_for_script && std::ranges::count(of_a_login, name) > 0);
  });
  for (const std::string& item : items) {
    const bool yields = takes_all && !is_for_script && find_variable(kept, variable_name(item));
    if (variable_name(item) != item && !yields) set_variables(kept, std::span(&item, 1));
  }
  return kept;
}

void propagate_limits(JobOptions& options, os::ProcessAttributes& heritage) {
  // In the order of their numbers.
  constexpr std::array<std::string_view, 10> names{"cpu", "fsize", "data",   "stack",   "core",
                                                   "rss", "nproc", "nofile", "memlock", "as"};
  const std::string list = lowercase(options.text("propagate").value_or(""));
  if (list.empty() || list == "all") return;
  const std::vector<std::string_view> named = words(list, ",");
  for (const std::string_view name : named) {
    if (name != "none" && std::ranges::count(names, name) == 0)
      options.refuse("propagate", quote(name) + " is not a limit, such as STACK or NOFILE");
  }
  for (std::size_t resource = 0; resource < heritage.limits.size(); ++resource) {
    if (resource >= names.size() || std::ranges::count(named, names.at(resource)) == 0)
      heritage.limits[resource] = os::ProcessAttributes::unchanged_limit;
  }
}

bool appends(JobOptions& options) {
  const std::string mode = lowercase(options.text("open-mode").value_or("truncate"));
  if (!mode.starts_with('a') && !mode.starts_with('t'))
    options.refuse("open-mode", "it must be append or truncate", exit_status::bad_usage);
  return mode.starts_with('a');
}

}  // namespace ramify::cmd::slurm
