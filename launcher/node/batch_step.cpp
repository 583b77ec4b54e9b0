#include "launcher/node/batch_step.h"

#include <fcntl.h>
#include <sys/socket.h>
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
    const std::string& name = fd == STDOUT_FILENO ? script.output() : script.errors();
    std::error_code reported_below;
    const std::filesystem::path path = std::filesystem::path(script.directory()) / name;
    create_directories(path.parent_path(), reported_below);
    streams[fd] = open_output(path, script.appends() ? OpenMode::append : OpenMode::truncate);
    if (!streams[fd])
      return fail("cannot write {} on {}: {}. Choose another place with --output or --error",
                  quote(path.native()), node,
                  errno_text(reported_below ? reported_below.value() : errno));
  }
  const std::string input = script.input().empty() ? "/dev/null" : script.input();
  streams[STDIN_FILENO] = Fd(open(input.c_str(), O_RDONLY | O_CLOEXEC));
  if (!streams[STDIN_FILENO]) return fail("cannot read {}: {}", quote(input), errno_text());
  return streams;
}

// Writes the hostfile and the script into the step's directory, and returns the command to run.
Result<std::vector<std::string>> write_files(const proto::JobStart& start,
                                             const std::filesystem::path& directory) {
  const proto::BatchScript& script = start.script();
  std::vector<std::string> command(script.command().begin(), script.command().end());
  Status written = replace_file(directory / "hosts", start.hostfile(), S_IRUSR);
  if (written && script.has_text()) {
    command.front() = directory / "script";
    const std::string text =
        spec::with_installed_commands(script.text(), search_path_of(script.environment()));
    written = replace_file(command.front(), text, S_IRWXU);
    const std::vector<std::string> interpreter = interpreter_of(script.text());
    command.insert(command.begin(), interpreter.begin(), interpreter.end());
  }
  if (written) return command;
  return fail("cannot write in {}: {}", directory.native(), written.error().message);
}

// For a job of sbatch, the last variable ends in room for the script's process id.
std::vector<std::string> environment_of(const proto::JobStart& start, const std::string& node,
                                        const agent::LocalResources& local,
                                        const std::filesystem::path& directory) {
  const proto::BatchScript& script = start.script();
  std::vector<std::string> own = local.variables;
  own.insert(own.end(), start.variables().begin(), start.variables().end());
  own.insert(own.end(), {"RAMIFY_STEP=batch", "RAMIFY_HOST=" + node, "PWD=" + script.directory(),
                         "RAMIFY_HOSTFILE=" + (directory / "hosts").native()});
  std::vector<std::string> all(script.environment().begin(), script.environment().end());
  if (const auto path = find_variable(all, "PATH"))
    own.push_back(fmt::format("PATH={}", spec::with_installed_commands(*path)));
  if (local.has_own_gpu_lists) spec::apply_node_variables(all);
  set_variables(all, own);
  if (!start.is_slurm_job()) return all;
  // As in Slurm, a TMPDIR that this node lacks is made, or else replaced.
  const std::string temporary(find_variable(all, "TMPDIR").value_or(""));
  std::error_code unusable;
  std::filesystem::create_directory(temporary, unusable);
  if (access(temporary.c_str(), W_OK) != 0)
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
    const auto oom = judge_exit(processes.cgroup(), limit, used.ru_maxrss * kibibyte);
    result = limit == 0 || !oom
                 ? client::script_result(wait_status)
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
      std::array<char, 1024> message{};
      recv(STDIN_FILENO, message.data(), message.size() - 1, MSG_DONTWAIT);
      print(message.data());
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

JobResult run_script(const proto::JobStart& start, const std::string& node,
                     const ResourceMap& resource_map, const agent::StepSandbox& sandbox,
                     agent::UsageMeter& meter) {
  const auto processes = sandbox.make_process_set(cgroup::Backend::none, nullptr);
  const auto local = resource_map.resolve(start.resources(), sandbox.directory());
  const auto streams =
      processes.and_then([&](auto&) { return open_streams(start.script(), node); });
  const auto command =
      streams.and_then([&](auto&) { return write_files(start, sandbox.directory()); });
  if (!command) return start_failure(command.error().message);
  if (!local.cpus.empty()) set_affinity(local.cpus);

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

int run_batch_step(const proto::JobStart& start, const std::string& node,
                   const ResourceMap& resource_map,
                   const std::optional<cgroup::Cgroup>& step_cgroup) {
  agent::UsageMeter meter(agent::SharedUsage::inherited());
  auto sandbox = agent::StepSandbox::make(step_cgroup);
  const auto result = sandbox ? run_script(start, node, resource_map, *sandbox, meter)
                              : start_failure(sandbox.error().message);
  write_all(STDOUT_FILENO, result.SerializeAsString());
  const bool is_clean = !sandbox || agent::clean_up(*sandbox);
  meter.count_children(script_task);
  meter.on_all_gone();
  return is_clean ? 0 : status::own_failure;
}

}  // namespace ramify::node
