#pragma once

#include <csignal>
#include <map>
#include <set>
#include <utility>

#include "base/event_loop.h"
#include "base/range_set.h"
#include "cgroup/process_set.h"

namespace ramify::agent {

// Decides when a host's part of a step has ended, and what is done to the processes that are left.
// It does no I/O: ProcessTracker is its shell.
class TeardownState {
 public:
  enum class Action { none, wait, terminate_those_ignoring_signal, kill };
  struct Decision {
    bool reports_ranks_ended = false;  // It is true only once.
    Action action = Action::none;      // Unless it is `none`, the shell polls again soon.
  };

  void on_all_started() { all_started_ = true; }
  void expect_end() { end_is_expected_ = true; }
  void on_end(int signal) {
    end_is_expected_ = all_started_ = true;
    action_ = signal == SIGTERM ? Action::wait : Action::terminate_those_ignoring_signal;
    if (signal == SIGKILL) action_ = Action::kill;
  }

  bool is_killing() const { return action_ == Action::kill; }
  bool needs_poll(bool ranks_run) const {
    return !is_clean_ && all_started_ && (!ranks_run || is_killing());
  }
  // `is_clean` says that no process is left, or that those which are have been given up on.
  // Once the step is ending, the ranks count as ended only when all that they started has ended. So
  // a shell that dies of SIGTERM does not cut short the grace period of the program that it wraps.
  Decision on_poll(bool is_clean) {
    is_clean_ = is_clean;
    const bool ranks_ended = (is_clean || !end_is_expected_) && !std::exchange(ranks_ended_, true);
    const Action action = is_clean ? Action::none : action_;
    if (action == Action::terminate_those_ignoring_signal) action_ = Action::wait;
    return {ranks_ended, action};
  }

 private:
  bool all_started_ = false;
  bool end_is_expected_ = false;
  bool ranks_ended_ = false;
  bool is_clean_ = false;
  Action action_ = Action::none;
};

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
  // A wrapper script, or a program that has yet to install its handler, would die of the signal.
  void signal_those_catching(int signal) const;
  // Kills what those of these ranks that have exited left in their process groups.
  void kill_groups_of(const RankSet& dead) const;
  // The launcher's command to end is on its way, so what the ranks left is due a grace period.
  void expect_end() { state_.expect_end(); }
  void end(int signal);

 private:
  void signal_ranks(int signal) const;
  void signal_all(const std::vector<cgroup::Process>& processes, int signal) const;
  std::vector<cgroup::Process> groups_of_ranks_ignoring_signal(
      std::vector<cgroup::Process> processes) const;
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
