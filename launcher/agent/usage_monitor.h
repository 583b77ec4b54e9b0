#pragma once

#include <sys/resource.h>

#include <algorithm>

#include "cgroup/memory_limit.h"
#include "launcher/agent/process_tracker.h"
#include "launcher/agent/reporter.h"
#include "launcher/agent/usage_meter.h"

namespace ramify::agent {

// Decides which rank to name when a step runs out of memory. It does no I/O.
class OomAttribution {
 public:
  using Sample = std::map<Rank, std::uint64_t>;  // Bytes.

  // Returns the rank to name if the kernel has killed a process that is no rank. It waits for one
  // more sample, because if the victim was a rank, that rank's exit is better evidence.
  std::optional<Rank> add_sample(Sample sample, bool kernel_has_killed) {
    if (std::exchange(kill_seen_, kernel_has_killed)) return largest_in(recent());
    previous_ = std::exchange(current_, std::move(sample));
    return std::nullopt;
  }
  void rank_exited(Rank rank) {
    previous_.erase(rank);
    current_.erase(rank);
  }

  std::optional<Rank> largest_now() const { return largest_in(current_); }
  // For a rank that exits after a kill by the kernel. It may merely have lost a peer.
  Rank blame_for_exit(Rank rank, bool died_of_sigkill, std::uint64_t peak) const {
    const Sample sample = recent();
    const auto largest = largest_in(sample);
    return died_of_sigkill || !largest || peak >= sample.at(*largest) ? rank : *largest;
  }

 private:
  // The kernel's victim may already be missing from the latest sample.
  Sample recent() const {
    Sample both = current_;
    for (const auto& [rank, bytes] : previous_) both[rank] = std::max(both[rank], bytes);
    return both;
  }
  static std::optional<Rank> largest_in(const Sample& sample) {
    if (sample.empty()) return std::nullopt;
    return std::ranges::max_element(sample, {}, &Sample::value_type::second)->first;
  }

  Sample previous_;
  Sample current_;
  bool kill_seen_ = false;
};

// Measures the CPU time and memory of this host's ranks, and reports the rank that runs out of
// memory.
class UsageMonitor {
 public:
  UsageMonitor(EventLoop& loop, const HostPlan& plan, ProcessTracker& tracker, Reporter& reporter);

  bool kernel_enforces() const { return limit_.kernel_enforces(); }
  void on_rank_start(Rank rank) { meter_.on_start(rank); }
  void on_all_started() { meter_.publish(); }
  // Reports the rank's failure, if lack of memory explains it.
  void on_rank_exit(Rank rank, int wait_status, const rusage& used);
  void on_orphan_exit(pid_t group, const rusage& used);
  // The agent may exit without waiting for the ranks that it is about to kill.
  void before_kill();
  void on_clean();
  proto::ResourceUsage usage() const;

 private:
  Rank rank_of_orphan(pid_t group) const;
  UsageMeter::ProcessesByTask find_processes() const;
  void schedule_sample();
  void on_sample(const std::vector<cgroup::Process>& processes,
                 std::optional<cgroup::OutOfMemory> excess);
  void report_oom(Rank rank, const cgroup::OutOfMemory& oom) const;

  ProcessTracker& tracker_;
  Reporter& reporter_;
  const std::optional<cgroup::Cgroup>& cgroup_;
  cgroup::MemoryLimit limit_;
  OomAttribution attribution_;
  const Rank first_rank_;
  UsageMeter meter_;
  Timer next_sample_;
};

}  // namespace ramify::agent
