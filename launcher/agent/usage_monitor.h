#pragma once

#include <sys/resource.h>

#include "cgroup/memory_limit.h"
#include "launcher/agent/oom_attribution.h"
#include "launcher/agent/process_tracker.h"
#include "launcher/agent/reporter.h"

namespace ramify::agent {

// Measures the CPU time and memory of this host's ranks, and reports the rank that runs out of
// memory.
class UsageMonitor {
 public:
  // A limit of 0 is none.
  UsageMonitor(EventLoop& loop, ProcessTracker& tracker, Reporter& reporter, std::uint64_t limit);

  bool kernel_enforces() const { return limit_.kernel_enforces(); }
  // Reports the rank's failure, if lack of memory explains it.
  void on_rank_exit(Rank rank, int wait_status, const rusage& used);
  void on_orphan_exit(pid_t group, const rusage& used);
  proto::ResourceUsage usage() const;

 private:
  void count(std::optional<Rank> rank, const rusage& used);
  void on_sample(const std::vector<cgroup::Process>& processes,
                 std::optional<cgroup::OutOfMemory> excess);
  void report_oom(Rank rank, const cgroup::OutOfMemory& oom) const;

  ProcessTracker& tracker_;
  Reporter& reporter_;
  const std::optional<cgroup::Cgroup>& cgroup_;
  cgroup::MemoryLimit limit_;
  OomAttribution attribution_;
  proto::ResourceUsage usage_;
  std::map<Rank, std::uint64_t> microseconds_;
};

}  // namespace ramify::agent
