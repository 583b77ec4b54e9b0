#include "cgroup/kill.h"

#include <algorithm>
#include <csignal>

namespace ramify::cgroup {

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
