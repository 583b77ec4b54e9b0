#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/event_loop.h"
#include "cgroup/cgroup.h"

namespace ramify::cgroup {

std::uint64_t total_resident_bytes(std::span<const Process> processes);

// Whether a step has run out of memory, asked when one of its processes has exited. The kernel's
// record decides. Without one the process's own peak does, as it may fall between two samples.
std::optional<OutOfMemory> judge_exit(const std::optional<Cgroup>& cgroup, std::uint64_t limit,
                                      std::uint64_t process_peak);

// Holds a job or a step to its memory limit: through the kernel if the cgroup has the memory
// controller, and otherwise by sampling /proc and killing the largest process, as the kernel would.
class MemoryLimit {
 public:
  struct Sampling {
    Duration interval;
    int tolerated_samples = 0;  // So many in a row may be over the limit.
    std::function<std::vector<Process>()> find_processes;
    // Called in either mode. `excess` is set if this sample is why a process is now killed.
    std::function<void(const std::vector<Process>&, std::optional<OutOfMemory> excess)> on_sample;
  };

  // A limit of 0 is none, and nothing is sampled then.
  MemoryLimit(EventLoop& loop, const std::optional<Cgroup>& cgroup, std::uint64_t bytes,
              Sampling sampling);

  std::uint64_t bytes() const { return bytes_; }
  bool kernel_enforces() const { return kernel_enforces_; }
  // Enforces by sampling from now on, because some of the memory is not charged to the cgroup.
  void enforce_by_sampling() { kernel_enforces_ = false; }

 private:
  void sample();

  std::uint64_t bytes_;
  bool kernel_enforces_;
  Sampling sampling_;
  int samples_over_limit_ = 0;
  Timer next_sample_;
};

}  // namespace ramify::cgroup
