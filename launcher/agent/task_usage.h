#pragma once

#include <cstdint>
#include <map>

#include "base/ids.h"
#include "cgroup/cpu_time.h"
#include "launcher/spec/job.pb.h"

namespace ramify::agent {

// Adds up what each of a step's tasks on this host has used, from the kernel's exact figures for
// processes that have been waited for, and from samples of those that run. It does no I/O.
class TaskUsage {
 public:
  // The kernel counts a child's peak from before its exec, when it shared its parent's memory. So a
  // peak of up to `inherited_bytes` says only that the task's own was no higher.
  void on_start(Rank task, std::uint64_t inherited_bytes);
  // A process of the task has been waited for. The figures include its children's.
  void on_exit(Rank task, cgroup::CpuTime time, std::uint64_t peak_bytes);
  // `time` is that of the task's living processes. It replaces the last sample's.
  void on_sample(Rank task, cgroup::CpuTime time, std::uint64_t bytes);
  void drop_samples();

  std::uint64_t measured_peak(Rank task) const;  // 0 if only an upper bound is known.
  proto::Usage total() const;

 private:
  struct Task {
    cgroup::CpuTime exited;
    cgroup::CpuTime running;
    std::uint64_t inherited_bytes = 0;
    std::uint64_t peak = 0;
    std::uint64_t peak_at_most = 0;
  };

  std::map<Rank, Task> tasks_;
};

}  // namespace ramify::agent
