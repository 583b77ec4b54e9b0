#include "cgroup/process_set.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace ramify::cgroup {

ProcessSet::ProcessSet(std::optional<Cgroup> cgroup, Outsiders outsiders)
    : cgroup_(std::move(cgroup)), outsiders_(std::move(outsiders)) {
  if (!cgroup_) return;
  // Unlike cgroup.procs, version 1's `tasks` takes no lock that waits for the whole machine.
  const char* const file = cgroup_->is_v1() ? "tasks" : "cgroup.procs";
  attach_file_ = Fd(open((cgroup_->path() / file).c_str(), O_WRONLY | O_CLOEXEC));
  if (!cgroup_->is_v1()) directory_ = Fd(open(cgroup_->path().c_str(), O_PATH | O_CLOEXEC));
}

std::string_view ProcessSet::description() const {
  if (!cgroup_) return "its keeper alone";
  return cgroup_->is_v1() ? "cgroup v1" : "cgroup v2";
}

std::vector<Process> ProcessSet::processes() const {
  if (cgroup_) return cgroup_->processes();
  // A step that has left no child needs no walk through all of /proc.
  if (siginfo_t any{}; waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  return ProcessTable().descendants_of(getpid(), outsiders_ ? outsiders_() : std::set<pid_t>());
}

KillSchedule::Round KillSchedule::next(TimePoint now, bool has_keepers) {
  constexpr Duration max_gap{250};  // Time for which the caller was stopped must not count.
  elapsed_ += std::min<Clock::duration>(now - last_round_.value_or(now), max_gap);
  last_round_ = now;
  if (has_keepers && elapsed_ < keeper_timeout_) {
    timeout_ = std::max(timeout_, elapsed_ + max_gap + kill_interval);  // SIGKILL is yet to come.
    return Round::spare_keepers;
  }
  return elapsed_ < timeout_ ? Round::kill_all : Round::give_up;
}

void signal_all(std::span<const Process> processes, int signal) {
  for (const Process& process : processes) kill(process.pid, signal);
}

bool kill_round(KillSchedule& schedule, std::span<const Process> processes,
                const std::optional<Cgroup>& cgroup) {
  const auto is_keeper = [](const Process& process) {
    return ProcessTable().role_of(process.pid) == Role::keeper;
  };
  const auto round = schedule.next(Clock::now(), std::ranges::any_of(processes, is_keeper));
  if (round == KillSchedule::Round::spare_keepers) {
    for (const Process& each : processes) kill(each.pid, is_keeper(each) ? SIGTERM : SIGKILL);
  } else if (!cgroup || !cgroup->write("cgroup.kill", "1")) {  // The file came with Linux 5.14.
    signal_all(processes, SIGKILL);
  }
  return round != KillSchedule::Round::give_up;
}

}  // namespace ramify::cgroup
