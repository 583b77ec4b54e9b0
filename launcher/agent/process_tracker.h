#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "base/event_loop.h"
#include "base/ids.h"
#include "cgroup/process_set.h"

namespace ramify::agent {

// Every process of the step on this host: it signals them, and knows when they are gone.
class ProcessTracker {
 public:
  struct Events {
    // Once the step is ending, this waits for all that the ranks started. A shell that dies of
    // SIGTERM then does not cut short the grace of the program that it wraps.
    Callback ranks_ended;
    Callback clean;
    // Processes have outlived SIGKILL, and are given up on.
    std::function<void(std::string)> survived;
  };

  ProcessTracker(EventLoop& loop, std::unique_ptr<cgroup::ProcessSet> process_set, Events events);

  cgroup::ProcessSet& process_set() const { return *process_set_; }
  const std::map<pid_t, Rank>& ranks() const { return ranks_; }
  // Those that have exited too.
  const std::map<pid_t, Rank>& leaders() const { return leaders_; }
  // A process belongs to the running rank in whose group it is, or else to its parent's.
  std::map<Rank, std::vector<cgroup::Process>> processes_by_rank(
      const std::vector<cgroup::Process>& processes) const;

  // The rank that leads this process group, or did.
  std::optional<Rank> leader_of(pid_t group) const;

  void add(pid_t pid, Rank rank) { ranks_[pid] = leaders_[pid] = rank; }
  void no_more_ranks();
  void remove(pid_t pid);

  void forward(int signal) const;
  // The order to end is on its way. Until then, the ranks' own end does not count as the step's.
  void expect_end() { end_is_expected_ = true; }
  void end(int signal);

 private:
  void signal_ranks(int signal) const;
  void signal_all(int signal) const;
  std::vector<cgroup::Process> groups_of_deaf_ranks(int signal) const;
  void terminate_the_deaf(const std::vector<cgroup::Process>& processes);
  void review();
  void kill_all(const std::vector<cgroup::Process>& left) const;
  void give_up(std::vector<cgroup::Process> left) const;

  std::unique_ptr<cgroup::ProcessSet> process_set_;
  Events events_;
  Timer next_review_;
  std::map<pid_t, Rank> ranks_;  // Those that run. Each leads a process group.
  std::map<pid_t, Rank> leaders_;
  bool complete_ = false;
  bool end_is_expected_ = false;
  std::optional<int> ending_signal_;
  std::set<pid_t> terminated_;  // Because they ignore the ending signal.
  Clock::duration time_killing_{};
  std::optional<TimePoint> last_kill_;
};

}  // namespace ramify::agent
