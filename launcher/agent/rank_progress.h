#pragma once

#include <map>
#include <vector>

#include "base/duration.h"
#include "cgroup/process_table.h"
#include "launcher/stacks/messages.pb.h"

namespace ramify::agent {

// Decides what one rank has done between two readings of its counters. In doubt the rank works,
// since a step that is wrongly called hung is killed. It does no I/O: ProgressMonitor is its shell.
class RankProgress {
 public:
  // In rising order of activity. A rank is as active as its most active thread.
  enum class State {
    waits,    // It has stayed in one wait.
    idles,    // It does no work, but is stopped, or wakes now and then. That alone makes no hang.
    unknown,  // There is nothing to compare with yet.
    works,
  };

  struct Reading {
    TimePoint time;
    std::vector<cgroup::ThreadActivity> threads;  // Of all the rank's processes.
    pid_t main_thread = 0;                        // Of its program.
    std::uint64_t bytes_moved = 0;
    bool uses_mpi = false;
  };

  // Forgets that the rank has idled, which is otherwise remembered from reading to reading.
  void begin_wait() { has_idled_ = false; }
  // Returns the threads whose counters leave it open whether they spin in MPI, to be sampled.
  std::vector<pid_t> on_reading(const Reading& reading);
  // `has_returned` says that the MPI call of the thread's previous sample is known to have ended.
  void on_sample(const proto::ThreadSample& sample, bool has_returned);
  // Ends the comparison. A thread that has not been sampled is judged by its counters.
  State conclude();

 private:
  struct Thread {
    cgroup::ThreadActivity counters;
    State state = State::unknown;
    std::optional<proto::ThreadSample> sample;
  };

  std::optional<TimePoint> time_;
  std::uint64_t bytes_moved_ = 0;
  std::map<pid_t, Thread> threads_;
  pid_t main_thread_ = 0;
  State least_ = State::unknown;  // What no sample can lower.
  bool has_idled_ = false;
};

}  // namespace ramify::agent
