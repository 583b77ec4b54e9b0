#pragma once

#include "base/event_loop.h"
#include "launcher/agent/process_tracker.h"
#include "launcher/agent/reporter.h"
#include "pmi/local_world.h"

namespace ramify::agent {

// Warns when ranks have started an MPI that never calls us, so that each is "rank 0 of 1". It
// looks at one rank, ever more rarely, until any rank calls.
class SingletonDetector {
 public:
  SingletonDetector(EventLoop& loop, const ProcessTracker& tracker, const Reporter& reporter,
                    const pmi::LocalWorld& job, bool withholds_pmi);

  void on_exited(Rank rank);

 private:
  struct Singleton {
    Rank rank;
    std::string cause;
  };

  void poll();
  std::optional<std::string> find_cause(pid_t pid, int depth) const;
  void warn();

  const ProcessTracker& tracker_;
  const Reporter& reporter_;
  const pmi::LocalWorld& job_;
  bool withholds_pmi_;
  TimePoint start_ = Clock::now();
  Timer next_poll_;
  std::optional<Singleton> singleton_;
};

// Given the text of /proc/PID/smaps: the path of an MPI library that has been initialised there.
std::optional<std::string> initialized_mpi_in(std::string_view smaps);

}  // namespace ramify::agent
