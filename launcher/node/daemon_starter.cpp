#include "launcher/node/daemon_starter.h"

#include <unistd.h>

#include <csignal>
#include <system_error>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/overlay/bring_command.h"
#include "launcher/spec/slurm.h"

namespace ramify::node {
namespace {

bool is_managers_task(const overlay::LaunchMethod& method) {
  return method.remote && spec::starts_tasks(method.remote->kind());
}

}  // namespace

void DaemonStarter::start(const proto::DaemonConfig& daemon) {
  try_method(daemon, daemon.address().empty()
                         ? overlay::LaunchMethod{{daemon.tree().executable(), "node"}, "its daemon"}
                         : overlay::ssh_method(daemon.tree(), daemon.address(), "node", false));
}

void DaemonStarter::try_method(const proto::DaemonConfig& daemon,
                               overlay::LaunchMethod method) try {
  const std::string& srun = daemon.controller().cluster().srun();
  std::vector<std::string> environment = current_environment();
  if (!srun.empty()) {
    if (!gpu_options_) gpu_options_ = spec::options_for_all_gpus(srun, environment);
    spec::SrunCall call =
        spec::external_launcher_step({&daemon.node(), 1}, *gpu_options_, environment);
    method = {call.command(srun, {daemon.tree().executable(), "node"}), "srun"};
    environment = std::move(call.environment);
  } else if (method.remote) {
    environment = method.remote->environment(daemon.tree().search_path());
  }
  // A resource manager ends the daemon with its command, which must survive a controller's crash.
  const bool outlives_caller = !srun.empty() || is_managers_task(method);
  const Fd input = make_memory_file(daemon.SerializeAsString());
  Fd output = make_memory_file();
  const auto pid = os::spawn({.command = method.command,
                              .search_path = daemon.tree().search_path(),
                              .environment = to_envp(environment).data(),
                              .standard_streams = {input.get(), output.get(), output.get()},
                              .attributes = {},
                              .isolation = os::SpawnRequest::Isolation::session,
                              .parent_death_signal = outlives_caller ? 0 : SIGTERM});
  if (!pid) {
    const std::string why = fmt::format("cannot run {}: {}", quote(method.command.front()),
                                        errno_text(pid.error().error));
    return report(daemon.node(), method.explain(why, ""));
  }

  Attempt attempt{daemon, std::move(method), std::move(output), Timer(loop_)};
  attempts_.emplace(*pid, std::move(attempt));
  await_answer(*pid, 0);
  signals_.on_exit(*pid, [this, pid = *pid](int status, const rusage&) { on_exit(pid, status); });
} catch (const std::system_error& error) {  // There may be no descriptor left.
  report(daemon.node(), error.what());
}

// While Ramify is being sent to the host, the output grows by marks, and the wait begins anew.
void DaemonStarter::await_answer(pid_t pid, std::ptrdiff_t marks_seen) {
  Attempt& attempt = attempts_.at(pid);
  const Duration timeout(attempt.daemon.tree().start_timeout_ms());
  attempt.timeout.after_running(timeout, [this, &attempt, pid, timeout, marks_seen] {
    const auto marks = std::ranges::count(read_memory_file(attempt.output), overlay::progress_mark);
    if (attempt.method.brings && marks > marks_seen) return await_answer(pid, marks);
    attempt.failure = "gave no answer in " + format_duration(timeout);
    // The PBS relay has key files to remove.
    kill(-pid, attempt.method.remote && attempt.method.remote->needs_relay() ? SIGTERM : SIGKILL);
  });
}

void DaemonStarter::on_registered(const std::string& node) {
  std::erase_if(attempts_, [&](const auto& entry) {
    if (entry.second.daemon.node() != node) return false;
    entry.second.method.warn_of_fallback();
    signals_.forget(entry.first);
    report(node, "");
    return true;
  });
}

void DaemonStarter::cancel_tasks() {
  for (auto& [pid, attempt] : attempts_) {
    if (!is_managers_task(attempt.method)) continue;
    attempt.failure = "was cancelled";
    kill(-pid, SIGTERM);
  }
}

std::set<pid_t> DaemonStarter::pids() const {
  std::set<pid_t> pids;
  for (const auto& [pid, attempt] : attempts_) pids.insert(pid);
  return pids;
}

void DaemonStarter::on_exit(pid_t pid, int wait_status) {
  const auto entry = attempts_.extract(pid);
  const auto& [daemon, method, output, timeout, failure] = entry.mapped();
  // pbsdsh succeeds whatever becomes of its task.
  if (wait_status == 0 && (daemon.cleans_only() || !is_managers_task(method))) {
    method.warn_of_fallback();
    return report(daemon.node(), "");
  }
  std::string why = fmt::format("{} {}", method.name,
                                failure.empty() ? os::describe_wait_status(wait_status) : failure);
  std::string errors = read_memory_file(output);
  std::erase(errors, overlay::progress_mark);
  if (const std::string tail = overlay::tail_lines(errors); !tail.empty())
    why += ", saying " + tail;
  why = method.failure_to_bring(wait_status, errors).value_or(method.explain(why, errors));
  auto next = failure.empty() ? method.fallback(why) : std::nullopt;
  if (!next) next = method.bringing(wait_status, errors);
  next ? try_method(daemon, std::move(*next)) : report(daemon.node(), why);
}

void DaemonStarter::report(const std::string& node, std::string error) const {
  proto::DaemonStartResult start_result;
  start_result.set_node(node);
  start_result.set_error(std::move(error));
  loop_.post([this, start_result] { done_(start_result); });
}

}  // namespace ramify::node
