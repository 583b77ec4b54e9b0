#pragma once

#include <map>
#include <vector>

#include "base/ids.h"
#include "launcher/agent/rank_progress.h"
#include "launcher/stacks/return_probe.h"

namespace ramify::agent {

// Finds out for --hang-timeout what this host's ranks have done since it was last asked. One rank
// that works settles that, so the rank that worked last time is examined first, and usually alone.
class ProgressMonitor {
 public:
  struct Subject {
    std::vector<pid_t> processes;
    pid_t program = 0;
    bool uses_mpi = false;
  };

  void begin(std::map<Rank, Subject> ranks, bool begins_wait);
  // Reads /proc, and returns the threads that tracers must sample before this is called again. When
  // there are none, the result is complete.
  std::map<Rank, proto::RankProcess> next_to_sample();
  void on_stack(Rank rank, const proto::Stack& stack);
  const proto::Progress& result() const { return result_; }

 private:
  struct History {
    RankProgress progress;
    std::map<pid_t, stacks::ReturnProbe> probes;  // By thread.
    std::string untraced;                         // Why the latest sample failed.
  };

  std::vector<pid_t> read(Rank rank, const Subject& subject);
  // Returns whether the rank works.
  bool conclude(Rank rank);

  std::map<Rank, History> histories_;
  std::map<Rank, Subject> unread_;
  std::vector<Rank> sampled_;
  Rank last_worker_{};
  proto::Progress result_;
};

}  // namespace ramify::agent
