#include "launcher/spec/slurm.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/environment.h"
#include "base/file.h"
#include "base/host_list.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/spec/enclosing_job.h"

namespace ramify::spec {
namespace {

constexpr std::string_view launch_variables =
    "SLURM_LABELIO SLURM_UNBUFFEREDIO SLURM_STDINMODE SLURM_STDOUTMODE SLURM_STDERRMODE SRUN_INPUT "
    "SRUN_OUTPUT SRUN_ERROR SLURM_OPEN_MODE SLURM_CPU_BIND SLURM_MEM_BIND SLURM_GPU_BIND "
    "SLURM_TRES_BIND SLURM_HINT SLURM_PROLOG SLURM_EPILOG SLURM_TASK_PROLOG SLURM_TASK_EPILOG "
    "SLURM_MPI_TYPE SLURM_KILL_BAD_EXIT SLURM_WAIT SLURM_HOSTFILE SLURM_ARBITRARY_NODELIST "
    "SLURM_SRUN_MULTI SLURM_WORKING_DIR SLURM_REMOTE_CWD SLURM_BCAST SLURM_DEBUG SLURMD_DEBUG "
    "SRUN_CONTAINER SRUN_CONTAINER_ID";

// These variables would give a step other nodes, or less than the whole of its nodes.
constexpr std::string_view size_variables =
    "SLURM_JOB_NUM_NODES SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_NTASKS_PER_CORE "
    "SLURM_NTASKS_PER_GPU SLURM_NTASKS_PER_TRES SRUN_CPUS_PER_TASK SLURM_CPUS_PER_GPU "
    "SLURM_THREADS_PER_CORE SLURM_NSOCKETS_PER_NODE SLURM_NCORES_PER_SOCKET SLURM_TRES_PER_TASK "
    "SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_GPUS_PER_SOCKET SLURM_GPUS_PER_TASK SLURM_GRES "
    "SLURM_STEP_GRES SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU SLURM_EXACT "
    "SLURM_EXCLUSIVE SLURM_OVERCOMMIT SLURM_DISTRIBUTION SLURM_CONSTRAINT SLURM_TIMELIMIT "
    "SLURM_EXPORT_ENV SRUN_EXPORT_ENV";

// Returns the command's standard output, or nothing if it cannot be run.
std::string output_of(const std::vector<std::string>& command, Environment environment) {
  const std::vector<std::string> entries = environment_for_srun(environment, "");
  const Fd null = open_null();
  const Fd output = make_memory_file();
  const auto pid = os::spawn({.command = command,
                              .environment = to_envp(entries).data(),
                              .standard_streams = {null.get(), output.get(), null.get()},
                              .attributes = {},
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGTERM});
  if (pid) waitpid(*pid, nullptr, 0);
  return read_memory_file(output);
}

}  // namespace

bool has_slurm(Environment environment) {
  return is_in_real_slurm(environment) || find_variable(environment, "SLURM_CONF") ||
         access("/etc/slurm/slurm.conf", F_OK) == 0 || access("/run/slurm/conf", F_OK) == 0;
}

std::string find_slurm_command(std::string_view command, Environment environment) {
  const auto is_ramify = [](const std::filesystem::path& path) {
    std::error_code absent;
    return canonical(path, absent).filename() == "ramify" ||
           equivalent(path, "/proc/self/exe", absent);
  };
  const auto path =
      find_in_path(command, join(words(search_path_of(environment), ":"), ":"), is_ramify);
  return path ? absolute(*path).native() : "";
}

std::string job_variable(Environment environment, std::string_view name) {
  if (const auto value = find_variable(environment, name)) return std::string(*value);
  return value_in(environment, fmt::format("{}{}0", name, het_group_suffix));
}

// "slurm 24.11.5", or from Debian "slurm-wlm 22.05.8". A site's wrapper may print more around it.
SlurmRelease SlurmRelease::parse(std::string_view text) {
  const auto all = words(text);
  for (std::size_t i = 1; i < all.size(); ++i) {
    const auto parts = split(all[i], '.');
    if (!all[i - 1].starts_with("slurm") || parts.size() < 2) continue;
    const auto year = parse_number<std::uint32_t>(parts[0]);
    const auto month = parse_number<std::uint32_t>(parts[1]);
    if (year && month) return {*year, *month};
  }
  return {UINT32_MAX, 0};
}

SlurmRelease SlurmRelease::of(const std::string& srun, Environment environment) {
  return parse(output_of({srun, "--version"}, environment));
}

std::string_view SlurmRelease::cpus_per_task_variable() const {
  const bool inherits = *this < SlurmRelease{22, 5} || *this >= SlurmRelease{23, 11};
  return inherits ? "SLURM_CPUS_PER_TASK" : "SRUN_CPUS_PER_TASK";
}

// Unlike the option, the variable is harmless to releases that lack it.
void SrunCall::set_external_launcher() {
  set_variables(environment, std::array{std::string("SLURM_EXTERNAL_LAUNCHER=1")});
}

std::vector<std::string> SrunCall::command(const std::string& srun,
                                           const std::vector<std::string>& program) const {
  std::vector<std::string> all{srun, "--mpi=none", "--cpu-bind=none", "--wait=0",
                               "--kill-on-bad-exit=0"};
  if (outlives_nodes) all.emplace_back("--no-kill");
  all.insert(all.end(), options.begin(), options.end());
  all.insert(all.end(), program.begin(), program.end());
  return all;
}

std::vector<std::string> environment_for_srun(Environment environment,
                                              std::string_view also_hidden) {
  std::vector<std::string_view> hidden = words(launch_variables);
  std::ranges::copy(words(also_hidden), std::back_inserter(hidden));
  std::vector<std::string> kept;
  std::ranges::copy_if(environment, std::back_inserter(kept), [&](std::string_view entry) {
    const std::string_view name = variable_name(entry);
    return std::ranges::count(hidden, name.substr(0, name.find(het_group_suffix))) == 0;
  });
  return kept;
}

std::optional<TaskPlugins> TaskPlugins::parse(std::string_view config) {
  std::optional<std::string_view> names;
  bool constrains = false;
  for (const std::string_view line : words(config, "\n")) {
    const auto fields = words(line, " =");
    if (fields.size() < 2) continue;
    if (fields[0] == "TaskPlugin") names = line;
    if (fields[0] == "ConstrainDevices") constrains = fields[1] == "yes";
  }
  if (!names) return std::nullopt;
  return TaskPlugins{.constrain_devices = constrains && names->find("cgroup") != npos,
                     .pin_tasks = names->find("affinity") != npos};
}

std::optional<TaskPlugins> TaskPlugins::of(Environment environment) {
  return parse(
      output_of({find_slurm_command("scontrol", environment), "show", "config"}, environment));
}

bool has_gpus_not_by_node(Environment environment) {
  const auto asks_for_some = [&](std::string_view name) {
    const std::string value = job_variable(environment, name);
    return !value.empty() && value != "0" && !value.ends_with(":0");
  };
  return job_variable(environment, "SLURM_TRES_PER_TASK").find("gpu") != npos ||
         std::ranges::any_of(words("SLURM_GPUS SLURM_GPUS_PER_TASK SLURM_NTASKS_PER_GPU"),
                             asks_for_some);
}

// A step that asks for no GPUs inherits its job's request. One that asks by the socket, which no
// release counts for a step, gets all that the job has on each node. No count would do, since
// nodes may differ, and 22.05 deals the sum in --gpus wrongly to a step that overlaps.
std::vector<std::string> options_for_all_gpus(const std::string& srun, Environment environment) {
  if (!has_gpus_not_by_node(environment) ||
      SlurmRelease::of(srun, environment).has_external_launcher())
    return {};
  return {"--gpus-per-socket=1"};
}

SrunCall external_launcher_step(std::span<const std::string> nodes,
                                std::vector<std::string> gpu_options, Environment environment) {
  SrunCall call{.options = std::move(gpu_options),
                .environment = environment_for_srun(environment, size_variables)};
  call.options.insert(call.options.end(),
                      {"--overlap", fmt::format("--nodes={}", nodes.size()),
                       fmt::format("--ntasks={}", nodes.size()), "--ntasks-per-node=1",
                       "--nodelist=" + fold_hosts(nodes)});
  call.set_external_launcher();
  return call;
}

std::string fold_counts(const Counts& counts) {
  std::string text;
  for (auto run = counts.begin(); run != counts.end();) {
    const auto end =
        std::find_if(run, counts.end(), [&](std::uint32_t count) { return count != *run; });
    text += fmt::format("{}{}", text.empty() ? "" : ",", *run);
    if (end - run > 1) text += fmt::format("(x{})", end - run);
    run = end;
  }
  return text;
}

Result<Counts> expand_counts(std::string_view text) {
  Counts counts;
  for (const std::string_view run : split(text, ',')) {
    const auto fields = words(run, "(x)");
    const auto count = fields.empty() ? std::nullopt : parse_number<std::uint32_t>(fields.front());
    const auto repeats = fields.size() == 2 ? parse_number<std::uint32_t>(fields.back()) : 1;
    if (count < 1U || !repeats || fields.size() > 2 || counts.size() + *repeats > max_hosts) {
      return fail("{} is not a list of counts such as 16(x2),4", quote(text));
    }
    counts.insert(counts.end(), *repeats, *count);
  }
  return counts;
}

}  // namespace ramify::spec
