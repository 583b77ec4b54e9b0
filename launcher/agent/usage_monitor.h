#pragma once

#include <sys/resource.h>

#include "launcher/agent/oom_attribution.h"
#include "launcher/agent/process_tracker.h"
#include "launcher/agent/reporter.h"

namespace ramify::agent {

// Measures this host's ranks, and holds them to their memory limit: through the kernel if the
// container can, and else by sampling.
class UsageMonitor {
 public:
  // A limit of 0 is none.
  UsageMonitor(EventLoop& loop, ProcessTracker& tracker, Reporter& reporter, std::uint64_t limit);

  bool kernel_enforces() const { return kernel_enforces_; }
  // Reports the rank's failure, if lack of memory explains it.
  void on_rank_exit(Rank rank, int wait_status, const rusage& used);
  void on_orphan_exit(pid_t group, const rusage& used) { count(tracker_.leader_of(group), used); }
  proto::ResourceUsage usage() const;

 private:
  void count(std::optional<Rank> rank, const rusage& used);
  void sample();
  std::map<Rank, std::uint64_t> add_up_by_rank(const std::vector<cgroup::Process>& processes) const;
  void report_oom(Rank rank, bool by_limit) const;

  ProcessTracker& tracker_;
  Reporter& reporter_;
  std::uint64_t limit_;
  bool kernel_enforces_;
  Timer next_sample_;

  proto::ResourceUsage usage_;
  std::map<Rank, std::uint64_t> microseconds_;
  std::uint64_t sampled_peak_ = 0;
  OomAttribution suspects_;
  bool kill_seen_ = false;
};

}  // namespace ramify::agent
