#include "launcher/node/batch_step.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/text.h"
#include "cgroup/memory_limit.h"
#include "launcher/agent/keeper.h"
#include "launcher/client/job_result.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/plan.h"

namespace ramify::node {
namespace {

proto::JobResult start_failure(std::string why, int exit_status = status::own_failure) {
  return client::make_result(proto::JobResult::START_FAILED,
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

class BatchStep {
 public:
  BatchStep(const proto::JobStart& start, const ResourceMap& resource_map,
            const agent::StepSandbox& sandbox, cgroup::ProcessSet process_set)
      : start_(start),
        script_(start.script()),
        local_(resource_map.resolve(start.resources(), sandbox.directory())),
        sandbox_(sandbox),
        process_set_(std::move(process_set)) {}

  proto::JobResult run(const std::string& node, const sigset_t& signals);

 private:
  Status enter_and_open_files();
  Result<std::vector<std::string>> write_script_and_hostfile() const;
  std::vector<std::string> environment(const std::string& node) const;
  proto::JobResult wait_for(pid_t script, const sigset_t& signals);
  proto::JobResult result_of(int wait_status, const rusage& used) const;
  void print_to_job_output(std::string_view message) const {
    write_all(errors_.get(), format_message(message));
  }

  const proto::JobStart& start_;
  const proto::BatchScript& script_;
  agent::LocalResources local_;
  const agent::StepSandbox& sandbox_;
  cgroup::ProcessSet process_set_;
  Fd output_;
  Fd errors_;
};

Status BatchStep::enter_and_open_files() {
  if (chdir(script_.directory().c_str()) != 0) {
    return fail(
        "cannot enter the directory {}: {}. Create it on that node, or choose another with --chdir",
        quote(script_.directory()), errno_text());
  }
  umask(script_.attributes().umask());
  for (auto [file, path] :
       {std::tie(output_, script_.output()), std::tie(errors_, script_.errors())}) {
    file = open_output(path, script_.appends() ? OpenMode::append : OpenMode::truncate);
    if (!file) {
      return fail("cannot write {} in {}: {}. Choose another place with --output or --error",
                  quote(path), quote(script_.directory()), errno_text());
    }
  }
  return {};
}

Result<std::vector<std::string>> BatchStep::write_script_and_hostfile() const {
  std::vector<std::string> command(script_.command().begin(), script_.command().end());
  Status written = replace_file(sandbox_.directory() / "hosts", start_.hostfile(), S_IRUSR);
  if (written && script_.has_text()) {
    command.front() = sandbox_.directory() / "script";
    written = replace_file(command.front(), script_.text(), S_IRWXU);
    const std::vector<std::string> interpreter = interpreter_of(script_.text());
    command.insert(command.begin(), interpreter.begin(), interpreter.end());
  }
  if (written) return command;
  return fail("cannot write in {}: {}", sandbox_.directory().native(), written.error().message);
}

std::vector<std::string> BatchStep::environment(const std::string& node) const {
  std::vector<std::string> own = local_.variables;
  own.insert(own.end(), start_.variables().begin(), start_.variables().end());
  own.insert(own.end(), {"RAMIFY_STEP=batch", "RAMIFY_HOST=" + node, "PWD=" + script_.directory(),
                         "RAMIFY_HOSTFILE=" + (sandbox_.directory() / "hosts").native()});
  std::vector<std::string> all(script_.environment().begin(), script_.environment().end());
  if (local_.has_own_gpu_lists) spec::apply_node_variables(all);
  set_variables(all, own);
  return all;
}

proto::JobResult BatchStep::run(const std::string& node, const sigset_t& signals) {
  const auto command = enter_and_open_files().and_then([&] { return write_script_and_hostfile(); });
  if (!command) return start_failure(command.error().message);
  if (!local_.cpus.empty()) set_affinity(local_.cpus);

  const std::vector<std::string> variables = environment(node);
  const Fd input = script_.input().empty()
                       ? open_null()
                       : Fd(open(script_.input().c_str(), O_RDONLY | O_CLOEXEC));
  if (!input)
    return start_failure(fmt::format("cannot read {}: {}", quote(script_.input()), errno_text()));
  const auto pid = os::spawn({.command = *command,
                              .search_path = search_path_of(variables),
                              .environment = to_envp(variables).data(),
                              .standard_streams = {input.get(), output_.get(), errors_.get()},
                              .attributes = spec::decode(script_.attributes()),
                              .isolation = os::SpawnRequest::Isolation::group,
                              .parent_death_signal = SIGKILL,
                              .container = process_set_.attach_fds()});
  if (pid) return wait_for(*pid, signals);
  const int error = pid.error().error;
  const proto::JobResult result = start_failure(
      fmt::format("cannot run {} on {}: {}", quote(command->front()), node, errno_text(error)),
      error == ENOENT ? status::not_found : status::cannot_run);
  print_to_job_output(client::describe(start_.label(), result));
  return result;
}

// Once the job is ending, all that the script has started is due the grace period, even if the
// script itself dies at once.
proto::JobResult BatchStep::wait_for(pid_t script, const sigset_t& signals) {
  std::optional<proto::JobResult> result;
  bool is_ending = false;
  for (pid_t reaped = 0; !result || (is_ending && reaped == 0);) {
    siginfo_t details{};
    const int signal = sigwaitinfo(&signals, &details);
    if (signal == relay_signal && details.si_code == SI_QUEUE && !result)
      kill(script, details.si_value.sival_int);
    if (signal == SIGTERM) break;
    if (signal == end_signal && !std::exchange(is_ending, true)) {
      std::array<char, 1024> message{};
      recv(STDIN_FILENO, message.data(), message.size() - 1, MSG_DONTWAIT);
      print_to_job_output(message.data());
      terminate_all(process_set_.processes());
    }
    int wait_status = 0;
    for (rusage used{}; (reaped = wait4(-1, &wait_status, WNOHANG, &used)) > 0;) {
      if (reaped == script) result = result_of(wait_status, used);
    }
  }
  if (!is_ending && !result)
    print_to_job_output(
        fmt::format("job {} is killed, since its node's daemon is gone", start_.label()));
  if (!is_ending && result && result->kind() == proto::JobResult::OUT_OF_MEMORY)
    print_to_job_output(client::describe(start_.label(), *result));
  return result ? *result : result_of(SIGKILL, {});
}

proto::JobResult BatchStep::result_of(int wait_status, const rusage& used) const {
  const std::uint64_t limit = start_.resources().memory();
  const auto oom = judge_exit(process_set_.cgroup(), limit, used.ru_maxrss * kibibyte);
  if (limit == 0 || !oom) return client::script_result(wait_status);
  return client::make_result(proto::JobResult::MEMORY_LIMIT,
                             {.step = "batch", .limit = limit, .peak = oom->peak});
}

}  // namespace

void terminate_all(std::span<const cgroup::Process> processes) {
  for (const int signal : {SIGTERM, SIGCONT}) signal_all(processes, signal);
}

int run_batch_step(const proto::JobStart& start, const std::string& node,
                   const ResourceMap& resource_map,
                   const std::optional<cgroup::Cgroup>& step_cgroup) {
  const sigset_t signals = agent::become_keeper({end_signal, relay_signal});
  auto sandbox = agent::StepSandbox::make(step_cgroup);
  auto processes = sandbox.and_then(
      [](const auto& made) { return made.make_process_set(cgroup::Backend::none, nullptr); });
  const proto::JobResult result =
      processes ? BatchStep(start, resource_map, *sandbox, std::move(*processes)).run(node, signals)
                : start_failure(processes.error().message);
  write_all(STDOUT_FILENO, result.SerializeAsString());
  return !sandbox || agent::clean_up(*sandbox) ? 0 : status::own_failure;
}

}  // namespace ramify::node
