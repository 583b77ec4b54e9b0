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
#include "launcher/agent/keeper.h"
#include "launcher/client/job_result.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/plan.h"

namespace ramify::node {
namespace {

constexpr int daemon_line = STDIN_FILENO;

std::unique_ptr<cgroup::ProcessSet> make_cell(const agent::StepSandbox& sandbox,
                                              const proto::ResourceSet& resources,
                                              const CpuSet& cpus) {
  auto cell = cgroup::make_process_set(cgroup::Backend::automatic, sandbox.cgroup(), [] {
                return std::set<pid_t>();
              }).value();
  if (resources.memory() > 0) cell->limit_memory(resources.memory());
  if (!cpus.empty()) cell->limit_cpus(cpus);
  return cell;
}

void ask_to_end(std::span<const cgroup::Process> processes) {
  for (const int signal : {SIGTERM, SIGCONT}) {
    for (const cgroup::Process& process : processes) kill(process.pid, signal);
  }
}

proto::JobResult failure_to_start(int status, std::string_view why) {
  return client::make_result(proto::JobResult::START_FAILED,
                             {.status = status, .detail = std::string(why)});
}

// The script's own copy may be on a file system that runs no programs, so its #! line is read here.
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
            const agent::StepSandbox& sandbox)
      : start_(start),
        script_(start.script()),
        resource_map_(resource_map),
        sandbox_(sandbox),
        cell_(make_cell(sandbox, start.resources(), resource_map.cpus(start.resources()))) {}

  proto::JobResult run(const std::string& node, const sigset_t& signals);
  // For whoever reads the job's output.
  void tell(std::string_view why) const {
    if (errors_)
      write_all(errors_.get(), format_message(fmt::format("job {} {}", start_.label(), why)));
  }

 private:
  Status enter_and_open_files();
  Result<std::vector<std::string>> lay_out_command() const;
  std::vector<std::string> environment(const std::string& node) const;
  proto::JobResult wait_for(pid_t script, const sigset_t& signals);
  proto::JobResult judge(int wait_status, const rusage& used) const;

  const proto::JobStart& start_;
  const proto::BatchScript& script_;
  const ResourceMap& resource_map_;
  const agent::StepSandbox& sandbox_;
  std::unique_ptr<cgroup::ProcessSet> cell_;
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

Result<std::vector<std::string>> BatchStep::lay_out_command() const {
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
  std::vector<std::string> own = resource_map_.job_environment(start_.resources(), sandbox_);
  own.insert(own.end(), start_.variables().begin(), start_.variables().end());
  own.insert(own.end(), {"RAMIFY_STEP=batch", "RAMIFY_HOST=" + node, "PWD=" + script_.directory(),
                         "RAMIFY_HOSTFILE=" + (sandbox_.directory() / "hosts").native()});
  std::vector<std::string> all(script_.environment().begin(), script_.environment().end());
  if (resource_map_.has_own_gpu_lists()) spec::apply_node_variables(all);
  set_variables(all, own);
  return all;
}

proto::JobResult BatchStep::run(const std::string& node, const sigset_t& signals) {
  const auto command = enter_and_open_files().and_then([&] { return lay_out_command(); });
  if (!command) return failure_to_start(status::own_failure, command.error().message);
  if (const CpuSet cpus = resource_map_.cpus(start_.resources()); !cpus.empty()) set_affinity(cpus);

  const std::vector<std::string> variables = environment(node);
  const Fd input = script_.input().empty()
                       ? open_null()
                       : Fd(open(script_.input().c_str(), O_RDONLY | O_CLOEXEC));
  if (!input)
    return failure_to_start(status::own_failure, fmt::format("cannot read {}: {}",
                                                             quote(script_.input()), errno_text()));
  const auto pid = os::spawn({.command = *command,
                              .search_path = search_path_of(variables),
                              .environment = to_envp(variables).data(),
                              .standard_streams = {input.get(), output_.get(), errors_.get()},
                              .attributes = spec::decode(script_.attributes()),
                              .isolation = os::SpawnRequest::Isolation::group,
                              .parent_death_signal = SIGKILL,
                              .container = cell_->attach_fds()});
  if (pid) return wait_for(*pid, signals);
  const proto::JobResult ending =
      failure_to_start(pid.error().error == ENOENT ? status::not_found : status::cannot_run,
                       fmt::format("cannot run {} on {}: {}", quote(command->front()), node,
                                   errno_text(pid.error().error)));
  tell(client::format_result(start_.label(), ending));
  return ending;
}

// Once the job is ending, all that the script has started is due the grace, even if the script
// itself dies at once.
proto::JobResult BatchStep::wait_for(pid_t script, const sigset_t& signals) {
  std::optional<proto::JobResult> ending;
  bool is_ending = false;
  for (pid_t reaped = 0; !ending || (is_ending && reaped == 0);) {
    siginfo_t details{};
    const int signal = sigwaitinfo(&signals, &details);
    if (signal == relay_signal && details.si_code == SI_QUEUE && !ending)
      kill(script, details.si_value.sival_int);
    if (signal == SIGTERM) break;
    if (signal == end_signal && !std::exchange(is_ending, true)) {
      std::array<char, 1024> why{};
      recv(daemon_line, why.data(), why.size() - 1, MSG_DONTWAIT);
      tell(why.data());
      ask_to_end(cell_->processes());
    }
    int status = 0;
    for (rusage used{}; (reaped = wait4(-1, &status, WNOHANG, &used)) > 0;) {
      if (reaped == script) ending = judge(status, used);
    }
  }
  if (!is_ending && !ending) tell("is killed, since its node's daemon is gone");
  if (!is_ending && ending && ending->kind() == proto::JobResult::OUT_OF_MEMORY)
    tell(client::format_result(start_.label(), *ending));
  return ending ? *ending : judge(SIGKILL, {});
}

proto::JobResult BatchStep::judge(int wait_status, const rusage& used) const {
  const std::uint64_t limit = start_.resources().memory();
  const cgroup::MemoryStats memory = cell_->memory();
  // Where the kernel keeps no record, a peak may have come and gone between the daemon's samples.
  const std::uint64_t peak = memory.peak_bytes > 0 ? memory.peak_bytes : used.ru_maxrss * kibibyte;
  if (limit > 0 && (memory.kernel_killed || (memory.peak_bytes == 0 && peak > limit))) {
    return client::make_result(proto::JobResult::MEMORY_LIMIT,
                               {.step = "batch", .limit = limit, .peak = peak});
  }
  return client::script_result(wait_status);
}

// Without a cgroup, an adopted process's offspring can only be followed by looking often.
std::vector<cgroup::Process> follow(const std::vector<cgroup::Process>& known,
                                    const cgroup::ProcessSet& cell) {
  const cgroup::ProcessTable table;
  std::map<pid_t, cgroup::Process> found;
  for (const cgroup::Process& process : cell.processes()) found.emplace(process.pid, process);
  for (const cgroup::Process& earlier : known) {
    const auto process = found.contains(earlier.pid) ? std::nullopt : table.find(earlier.pid);
    if (!process) continue;
    found.emplace(process->pid, *process);
    for (const cgroup::Process& child : table.descendants_of(process->pid))
      found.emplace(child.pid, child);
  }
  std::vector<cgroup::Process> living;
  living.reserve(found.size());
  for (auto& [pid, process] : found) living.push_back(std::move(process));
  return living;
}

sigset_t become_warden() {
  sigset_t signals = agent::become_keeper();
  sigaddset(&signals, end_signal);
  sigaddset(&signals, relay_signal);
  return signals;
}

}  // namespace

int run_batch_step(const proto::JobStart& start, const std::string& node,
                   const ResourceMap& resource_map) {
  const sigset_t signals = become_warden();
  auto sandbox = agent::StepSandbox::make();
  const proto::JobResult ending =
      sandbox ? BatchStep(start, resource_map, *sandbox).run(node, signals)
              : failure_to_start(status::own_failure, sandbox.error().message);
  write_all(daemon_line, ending.SerializeAsString());
  return !sandbox || agent::clean_up(*sandbox) ? 0 : status::own_failure;
}

int run_extern_step(pid_t pid, const proto::ResourceSet& resources,
                    const ResourceMap& resource_map) {
  const sigset_t signals = become_warden();
  auto sandbox = agent::StepSandbox::make();
  if (!sandbox) return 0;
  const CpuSet cpus = resource_map.cpus(resources);
  const auto cell = make_cell(*sandbox, resources, cpus);
  std::vector<cgroup::Process> processes = follow({{pid}}, *cell);
  for (const cgroup::Process& process : processes) {
    cell->attach(process.pid);
    if (cpus.empty()) continue;
    for (const auto& thread : cgroup::ProcessTable().threads_of(process.pid))
      set_affinity(cpus, thread.pid);
  }
  write_all(daemon_line, "!");

  constexpr std::chrono::seconds time_to_obey_sigkill{3};
  std::optional<TimePoint> give_up_at;
  timespec pause{.tv_nsec = 250'000'000};
  while (!processes.empty() && Clock::now() < give_up_at.value_or(TimePoint::max())) {
    const int signal = sigtimedwait(&signals, nullptr, &pause);
    processes = follow(processes, *cell);
    if (signal == end_signal) ask_to_end(processes);
    if (signal == end_signal || signal == SIGTERM) pause.tv_nsec = 20'000'000;
    if (signal == SIGTERM && !give_up_at) give_up_at = Clock::now() + time_to_obey_sigkill;
    if (!give_up_at) continue;
    for (const cgroup::Process& process : processes) kill(process.pid, SIGKILL);
  }
  // It is no child of the daemon's, which would otherwise never hear of it.
  if (!processes.empty())
    write_all(daemon_line, cgroup::ProcessTable().describe_survivor(processes.front()));
  sandbox->remove();
  return 0;
}

}  // namespace ramify::node
