#include "launcher/node/batch_step.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/text.h"
#include "cgroup/memory_limit.h"
#include "cgroup/termination.h"
#include "launcher/agent/keeper.h"
#include "launcher/agent/usage_meter.h"
#include "launcher/client/job_record.h"
#include "launcher/client/job_result.h"
#include "launcher/node/daemon_watchdog.h"
#include "launcher/node/keeper_channel.h"
#include "launcher/node/process_baseline.h"
#include "launcher/node/step_file.h"
#include "launcher/spec/installation.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/plan.h"

namespace ramify::node {
namespace {

using proto::JobResult;

constexpr Rank script_task{0};

JobResult start_failure(std::string why, int exit_status = status::own_failure) {
  return client::make_result(JobResult::START_FAILED,
                             {.status = exit_status, .detail = std::move(why)});
}

// The script's copy may be on a file system that is mounted noexec, so its #! line is read here.
std::vector<std::string> interpreter_of(std::string_view text) {
  const std::string_view line = trim(text.substr(0, text.find('\n')));
  const std::string_view command = line.starts_with("#!") ? trim(line.substr(2)) : "";
  if (command.empty()) return {"/bin/sh"};
  const std::size_t space = command.find_first_of(" \t");
  if (space == npos) return {std::string(command)};
  return {std::string(command.substr(0, space)), std::string(trim(command.substr(space)))};
}

// Makes the file's directory if that is missing.
Result<Fd> open_job_output(const proto::BatchScript& script, const std::string& name,
                           const std::string& node) {
  const OpenMode mode = script.appends() ? OpenMode::append : OpenMode::truncate;
  if (Fd file = open_output(name, mode)) return file;
  const std::filesystem::path path = std::filesystem::path(script.directory()) / name;
  std::error_code no_directory;
  create_directories(path.parent_path(), no_directory);
  if (Fd file = open_output(path, mode)) return file;
  return fail("cannot write {} on {}: {}. Choose another place with --output or --error",
              quote(path.native()), node, errno_text(no_directory ? no_directory.value() : errno));
}

// Enters the script's directory and opens its standard streams.
Result<std::array<Fd, 3>> open_streams(const proto::BatchScript& script, const std::string& node) {
  if (chdir(script.directory().c_str()) != 0) {
    return fail(
        "cannot enter the directory {} on {}: {}. Create it there, or choose another with --chdir",
        quote(script.directory()), node, errno_text());
  }
  umask(script.attributes().umask());
  std::array<Fd, 3> streams;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    auto file =
        open_job_output(script, fd == STDOUT_FILENO ? script.output() : script.errors(), node);
    if (!file) return fail(file.error());
    streams[fd] = std::move(*file);
  }
  const std::string input = script.input().empty() ? "/dev/null" : script.input();
  streams[STDIN_FILENO] = Fd(open(input.c_str(), O_RDONLY | O_CLOEXEC));
  if (!streams[STDIN_FILENO]) return fail("cannot read {}: {}", quote(input), errno_text());
  return streams;
}

// Writes the hostfile and the script into the step's directory, and returns the command to run.
Result<std::vector<std::string>> write_files(const proto::JobStart& start,
                                             const std::string& directory) {
  const proto::BatchScript& script = start.script();
  std::vector<std::string> command(script.command().begin(), script.command().end());
  Status written = create_step_file(directory + "/hosts", start.hostfile(), S_IRUSR);
  if (written && script.has_text()) {
    command.front() = directory + "/script";
    const std::string text =
        spec::with_installed_commands(script.text(), search_path_of(script.environment()));
    written = create_step_file(command.front(), text, S_IRWXU);
    const std::vector<std::string> interpreter = interpreter_of(script.text());
    command.insert(command.begin(), interpreter.begin(), interpreter.end());
  }
  if (written) return command;
  return fail("cannot write in {}: {}", directory, written.error().message);
}

// This looks into every directory of the path, which may be on a file server. The tasks of an array
// share their path, and an upgrade is rare, so an answer holds for a moment.
const std::string& installed_search_path(std::string_view submitted) {
  static struct {
    std::string submitted, installed;
    TimePoint expiry;
  } last;
  if (const TimePoint now = Clock::now(); now >= last.expiry || submitted != last.submitted)
    last = {std::string(submitted), spec::with_installed_commands(submitted), now + Duration(100)};
  return last.installed;
}

// For a job of sbatch, the last variable ends in room for the script's process id.
std::vector<std::string> environment_of(const proto::JobStart& start, const std::string& node,
                                        const agent::LocalResources& local,
                                        const std::string& directory) {
  const proto::BatchScript& script = start.script();
  std::vector<std::string> own = local.variables;
  own.insert(own.end(), start.variables().begin(), start.variables().end());
  own.insert(own.end(), {"RAMIFY_STEP=batch", "RAMIFY_HOST=" + node, "PWD=" + script.directory(),
                         "RAMIFY_HOSTFILE=" + directory + "/hosts"});
  std::vector<std::string> all(script.environment().begin(), script.environment().end());
  if (const auto path = find_variable(all, "PATH"))
    own.push_back(fmt::format("PATH={}", installed_search_path(*path)));
  if (local.has_own_gpu_lists) spec::apply_node_variables(all);
  set_variables(all, own);
  if (!start.is_slurm_job()) return all;
  // As in Slurm, a TMPDIR that this node lacks is made, or else replaced.
  const std::string temporary(find_variable(all, "TMPDIR").value_or(""));
  if (!temporary.empty()) mkdir(temporary.c_str(), ACCESSPERMS);
  if (temporary.empty() || access(temporary.c_str(), W_OK) != 0)
    set_variables(all, std::array{std::string("TMPDIR=/tmp")});
  std::erase_if(all,
                [](std::string_view entry) { return variable_name(entry) == "SLURM_TASK_PID"; });
  all.push_back(fmt::format("SLURM_TASK_PID={}", std::string(os::max_pid_digits, '\0')));
  return all;
}

// Takes the keeper's next signal, or returns a negative number once it has sampled the script.
int sample_or_take_signal(agent::UsageMeter& meter, const cgroup::ProcessSet& processes,
                          siginfo_t& details) {
  if (const Clock::duration left = meter.next_sample() - Clock::now(); left.count() > 0)
    return agent::wait_for_signal(std::chrono::ceil<Duration>(left), &details);
  meter.count_children(script_task);
  meter.sample(
      [&] { return agent::UsageMeter::ProcessesByTask{{script_task, processes.processes()}}; });
  return -1;
}

bool has_daemon_stalled(DaemonWatchdog& watchdog) {
  if (!watchdog.is_needed()) return false;
  const auto daemon = cgroup::ProcessTable().find(getppid());
  return daemon && watchdog.on_state(daemon->state, Clock::now());
}

// Once the job is ending, all that the script has started is due the grace period, even if the
// script itself dies at once. Messages go to `errors`, the job's standard error.
JobResult wait_for_script(pid_t script, const proto::JobStart& start, const std::string& node,
                          const cgroup::ProcessSet& processes, const Fd& errors,
                          agent::UsageMeter& meter) {
  const auto print = [&](std::string_view text) { write_all(errors.get(), format_message(text)); };
  std::optional<JobResult> result;
  const auto on_exit = [&](int wait_status, const rusage& used) {
    const std::uint64_t limit = start.resources().memory();
    const auto oom =
        limit > 0 ? judge_exit(processes.cgroup(), limit, used.ru_maxrss * kibibyte) : std::nullopt;
    result = !oom ? client::script_result(wait_status)
                  : client::make_result(JobResult::MEMORY_LIMIT,
                                        {.step = "batch", .limit = limit, .peak = oom->peak});
  };
  meter.on_start(script_task);
  meter.publish();
  const Duration max_silence(start.max_silence_ms());
  DaemonWatchdog watchdog(max_silence);
  bool is_ending = false;
  while (agent::reap_children(script, on_exit) && (!result || is_ending)) {
    if (has_daemon_stalled(watchdog)) {
      const std::string why =
          fmt::format("its daemon was stopped for {}", format_duration(max_silence));
      JobResult loss = client::make_result(JobResult::NODE_LOST, {.name = node, .detail = why});
      print(client::describe(start.label(), loss));
      return loss;
    }
    siginfo_t details{};
    const int signal = sample_or_take_signal(meter, processes, details);
    if (signal == SIGTERM) break;
    if (signal == agent::relay_signal && details.si_code == SI_QUEUE && !result)
      kill(script, details.si_value.sival_int);
    if (signal == agent::end_signal && !std::exchange(is_ending, true)) {
      proto::KeeperCommand command;
      receive_from_channel(STDIN_FILENO, command);
      print(command.end_notice());
      cgroup::terminate_all(processes.processes());
    }
  }
  if (!result) {
    if (!is_ending)
      print(fmt::format("job {} is killed, since its node's daemon is gone", start.label()));
    on_exit(SIGKILL, {});
  } else if (!is_ending && result->kind() == JobResult::OUT_OF_MEMORY) {
    print(client::describe(start.label(), *result));
  }
  return *result;
}

JobResult run_script(const proto::KeeperCommand& assignment, const ResourceMap& resource_map,
                     const agent::StepSandbox& sandbox, agent::UsageMeter& meter) {
  const proto::JobStart& start = assignment.script();
  const std::string& node = resource_map.config().node();
  const auto processes = assignment.cgroup_exists()
                             ? cgroup::ProcessSet(step_cgroup_of(assignment), nullptr)
                             : sandbox.make_process_set(cgroup::Backend::none, nullptr);
  const auto local = resource_map.resolve(start.resources(), sandbox.directory());
  // The files come first, so that the script's umask does not apply to them.
  const auto command =
      processes.and_then([&](auto&) { return write_files(start, sandbox.directory()); });
  const auto streams = command.and_then([&](auto&) { return open_streams(start.script(), node); });
  if (!streams) return start_failure(streams.error().message);

  auto variables = environment_of(start, node, local, sandbox.directory());
  const std::size_t pid_digits = start.is_slurm_job() ? os::max_pid_digits : 0;
  const auto& [input, output, errors] = *streams;
  const auto pid = os::spawn({.command = *command,
                              .search_path = search_path_of(variables),
                              .environment = to_envp(variables).data(),
                              .pid_digits = std::span(variables.back()).last(pid_digits),
                              .standard_streams = {input.get(), output.get(), errors.get()},
                              .attributes = spec::decode(start.script().attributes()),
                              .isolation = os::SpawnRequest::Isolation::group,
                              .parent_death_signal = SIGKILL,
                              .cgroup = processes->attach_fds()});
  if (pid) return wait_for_script(*pid, start, node, *processes, errors, meter);
  const int error = pid.error().error;
  JobResult result = start_failure(
      fmt::format("cannot run {} on {}: {}", quote(command->front()), node, errno_text(error)),
      error == ENOENT ? status::not_found : status::cannot_run);
  write_all(errors.get(), format_message(client::describe(start.label(), result)));
  return result;
}

proto::StepEnd run_batch_step(const proto::KeeperCommand& command,
                              const ResourceMap& resource_map) {
  agent::UsageMeter meter(agent::SharedUsage::inherited());
  auto sandbox = agent::StepSandbox::make(step_cgroup_of(command));
  proto::StepEnd end;
  *end.mutable_result() = sandbox ? run_script(command, resource_map, *sandbox, meter)
                                  : start_failure(sandbox.error().message);
  end.set_is_clean(!sandbox || agent::clean_up(*sandbox));
  meter.count_children(script_task);
  meter.on_all_gone();
  end.mutable_reaped();  // The meter has counted it all.
  return end;
}

}  // namespace

// Tools such as AiiDA look for Slurm's own line.
std::string end_notice(const proto::JobStart& start, const std::string& node,
                       const JobResult& result) {
  std::string notice = client::describe(start.label(), result);
  const std::map<JobResult::Kind, std::string_view> causes{
      {JobResult::TIMEOUT, " DUE TO TIME LIMIT"},
      {JobResult::NODE_FAIL, " DUE TO NODE FAILURE"},
      {JobResult::CANCELLED, result.has_requeue() ? " DUE TO JOB REQUEUE" : ""}};
  if (!start.is_slurm_job() || !causes.contains(result.kind())) return notice;
  std::string time = client::format_time(client::wall_clock());
  std::ranges::replace(time, ' ', 'T');
  return fmt::format("{}\nslurmstepd: error: *** JOB {} ON {} CANCELLED AT {}{} ***", notice,
                     start.job(), node, time, causes.at(result.kind()));
}

int keep_scripts(const ResourceMap& resource_map) {
  const ProcessBaseline baseline;
  const CpuSet all_cpus = current_cpus();
  for (proto::KeeperCommand command; await_command(command);) {
    const CpuSet cpus = resource_map.cpus(command.script().resources());
    set_affinity(cpus.empty() ? all_cpus : cpus);
    proto::StepEnd end = run_batch_step(command, resource_map);
    umask(S_IRWXG | S_IRWXO);
    const bool has_left_directory = chdir("/") == 0;
    end.set_takes_another(end.is_clean() && has_left_directory && !baseline.has_grown());
    if (!report_step_end(std::move(end))) break;
  }
  return 0;
}

}  // namespace ramify::node
