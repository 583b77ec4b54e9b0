#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/event_loop.h"
#include "base/ids.h"
#include "cgroup/kill.h"
#include "cgroup/process_set.h"
#include "launcher/agent/teardown_state.h"

namespace ramify::agent {

// Tracks every process of the step on this host: it signals them, and reports when they are gone.
class ProcessTracker {
 public:
  struct Events {
    Callback on_ranks_ended;
    Callback on_clean;
    std::function<void(std::string)> on_survivors;  // Processes have outlived SIGKILL.
  };

  ProcessTracker(EventLoop& loop, cgroup::ProcessSet process_set, Events events)
      : process_set_(std::move(process_set)), events_(std::move(events)), next_poll_(loop) {}

  const cgroup::ProcessSet& process_set() const { return process_set_; }
  // The ranks that run, by pid. Each leads a process group.
  const std::map<pid_t, Rank>& ranks() const { return ranks_; }
  // The same, with the ranks that have exited.
  const std::map<pid_t, Rank>& leaders() const { return leaders_; }
  // A process belongs to the running rank in whose group it is, or else to its parent's rank.
  std::map<Rank, std::vector<cgroup::Process>> processes_by_rank(
      const std::vector<cgroup::Process>& processes) const;

  void add(pid_t pid, Rank rank) { ranks_[pid] = leaders_[pid] = rank; }
  void no_more_ranks();
  void remove(pid_t pid);

  void forward(int signal) const;
  // The launcher's command to end is on its way, so what the ranks left is due a grace period.
  void expect_end() { state_.expect_end(); }
  void end(int signal);

 private:
  void signal_ranks(int signal) const;
  void signal_all(int signal) const;
  std::vector<cgroup::Process> groups_of_ranks_ignoring_signal() const;
  void terminate_those_ignoring_signal(const std::vector<cgroup::Process>& processes);
  void poll();
  void report_survivors(std::vector<cgroup::Process> left) const;

  cgroup::ProcessSet process_set_;
  Events events_;
  Timer next_poll_;
  TeardownState state_;
  cgroup::KillSchedule kill_schedule_{std::chrono::seconds(1)};
  std::map<pid_t, Rank> ranks_;
  std::map<pid_t, Rank> leaders_;
  int end_signal_ = 0;
  std::set<pid_t> terminated_;  // These got SIGTERM because they ignore end_signal_.
};

}  // namespace ramify::agent
