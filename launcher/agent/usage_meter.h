#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "cgroup/process_table.h"
#include "launcher/agent/shared_usage.h"
#include "launcher/agent/task_usage.h"

namespace ramify::agent {

// Measures a step's tasks on this host, in its agent or else its keeper. This is the shell of
// TaskUsage. It uses wait4 and /proc and no cgroup, so the figures are the same with any kind of
// cgroup or none, and hold no page cache.
class UsageMeter {
 public:
  using Processes = std::vector<cgroup::Process>;
  using ProcessesByTask = std::map<Rank, Processes>;
  using FindProcesses = std::function<ProcessesByTask()>;

  // Without `shared`, as outside a cluster, nobody would read samples.
  explicit UsageMeter(std::optional<SharedUsage> shared);

  bool wants_samples() const { return shared_.has_value(); }
  // When the next full sample is due.
  TimePoint next_sample() const { return next_sample_; }
  const TaskUsage& tasks() const { return tasks_; }

  void on_start(Rank task);
  void on_exit(Rank task, const rusage& used);
  // For a keeper whose children are all one task. It counts those that it has reaped.
  void count_children(Rank task);
  // The one task is adopted. Its time so far does not count, and nobody here will wait for it.
  void adopt(std::span<const cgroup::Process> processes);

  // These three also write the result for the daemon. A quick sample walks no page tables.
  enum class Depth { quick, full };
  void sample(const FindProcesses& find_processes, Depth depth = Depth::full);
  void on_all_gone();
  void publish();

 private:
  // Between these, the interval is a tenth of the step's age. It is longer if samples are costly.
  static constexpr Duration min_interval{200};
  static constexpr Duration max_interval{5000};

  std::uint64_t resident_bytes_of(Rank task, const Processes& processes, Depth depth) const;

  std::optional<SharedUsage> shared_;
  TaskUsage tasks_;
  const TimePoint began_ = Clock::now();
  TimePoint sampled_ = began_;
  TimePoint next_sample_ = began_ + min_interval;
  std::uint64_t resident_bytes_ = 0;
  rusage earlier_steps_;  // Of the children that this process had waited for at the start.
  bool are_all_gone_ = false;
  std::optional<cgroup::CpuTime> before_adoption_;
};

}  // namespace ramify::agent
