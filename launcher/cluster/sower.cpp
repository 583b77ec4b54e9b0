#include "launcher/cluster/sower.h"

#include <unistd.h>

#include <csignal>

#include "base/file.h"
#include "base/text.h"
#include "launcher/process/spawn.h"
#include "launcher/site/slurm.h"
#include "launcher/step/variables.h"

namespace ramify::cluster {
namespace {

Starter starter_for(const wire::Boot& boot) {
  return boot.address().empty() ? Starter{{boot.tree().executable(), "node"}, "its daemon"}
                                : ssh_starter(boot.tree(), boot.address(), "node", false);
}

bool is_managers_task(const Starter& starter) {
  return starter.remote && starts_tasks(starter.remote->kind());
}

}  // namespace

void Sower::sow(const wire::Boot& boot) { start(boot, starter_for(boot)); }

void Sower::start(const wire::Boot& boot, Starter starter) {
  const std::string& srun = boot.contact().setup().srun();
  const bool by_slurm = !srun.empty();
  std::vector<std::string> environment = own_environment();
  if (by_slurm) {
    if (!gpu_options_) gpu_options_ = site::options_for_all_gpus(srun, environment);
    site::SrunCall call =
        site::external_launcher_step({&boot.node(), 1}, *gpu_options_, environment);
    starter = {call.command(srun, {boot.tree().executable(), "node"}), "srun"};
    environment = std::move(call.environment);
  } else if (starter.remote) {
    environment = starter.remote->environment(boot.tree().search_path());
  }
  // A manager ends the daemon with its command, and daemons outlive a controller that crashes.
  const bool outlives_us = by_slurm || is_managers_task(starter);
  Attempt attempt{.boot = boot,
                  .starter = std::move(starter),
                  .output = make_memory_file(),
                  .patience = Timer(loop_)};
  const Fd input = make_memory_file(boot.SerializeAsString());
  const auto pid =
      spawn({.command = attempt.starter.command,
             .search_path = boot.tree().search_path(),
             .environment = pointers_to(environment).data(),
             .standard_streams = {input.get(), attempt.output.get(), attempt.output.get()},
             .heritage = {},
             .apart = SpawnRequest::Apart::session,
             .signal_on_our_death = outlives_us ? 0 : SIGTERM});
  if (!pid) {
    const std::string why = fmt::format("cannot run {}: {}", quote(attempt.starter.command.front()),
                                        errno_text(pid.error().error));
    report(boot.node(), attempt.starter.explain(why, ""));
    return;
  }

  Attempt& kept = attempts_.emplace(*pid, std::move(attempt)).first->second;
  const Duration patience(boot.tree().start_timeout_ms());
  kept.patience.after_awake(patience, [&kept, pid = *pid, patience] {
    kept.failure = "gave no answer in " + format_duration(patience);
    // A relay has key files to remove.
    kill(-pid, kept.starter.remote && kept.starter.remote->needs_relay() ? SIGTERM : SIGKILL);
  });
  signals_.on_exit(*pid, [this, pid = *pid](int status, const rusage&) { exited(pid, status); });
}

void Sower::joined(const std::string& node) {
  std::erase_if(attempts_, [&](const auto& entry) {
    if (entry.second.boot.node() != node) return false;
    entry.second.starter.warn_of_fallback();
    signals_.forget(entry.first);
    report(node, "");
    return true;
  });
}

void Sower::cancel_tasks() {
  for (auto& [pid, attempt] : attempts_) {
    if (!is_managers_task(attempt.starter)) continue;
    attempt.failure = "was cancelled";
    kill(-pid, SIGTERM);
  }
}

std::set<pid_t> Sower::pids() const {
  std::set<pid_t> pids;
  for (const auto& [pid, attempt] : attempts_) pids.insert(pid);
  return pids;
}

void Sower::exited(pid_t pid, int wait_status) {
  const auto entry = attempts_.extract(pid);
  const auto& [boot, starter, output, patience, failure] = entry.mapped();
  // pbsdsh succeeds whatever becomes of its task.
  if (wait_status == 0 && !is_managers_task(starter)) {
    starter.warn_of_fallback();
    report(boot.node(), "");
    return;
  }
  std::string why = fmt::format("{} {}", starter.name,
                                failure.empty() ? describe_wait_status(wait_status) : failure);
  const std::string errors = contents_of(output);
  if (const std::string gist = gist_of(errors); !gist.empty()) why += ", saying " + gist;
  why = starter.explain(why, errors);
  auto next = failure.empty() ? starter.fallback(why) : std::nullopt;
  next ? start(boot, std::move(*next)) : report(boot.node(), why);
}

void Sower::report(const std::string& node, std::string error) const {
  wire::Sown sown;
  sown.set_node(node);
  sown.set_error(std::move(error));
  loop_.post([this, sown] { done_(sown); });
}

}  // namespace ramify::cluster
