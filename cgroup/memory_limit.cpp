#include "cgroup/memory_limit.h"

#include <algorithm>
#include <csignal>

namespace ramify::cgroup {

std::uint64_t total_resident_bytes(std::span<const Process> processes) {
  std::uint64_t total = 0;
  for (const Process& process : processes) total += process.resident_bytes;
  return total;
}

std::optional<OutOfMemory> judge_exit(const std::optional<Cgroup>& cgroup, std::uint64_t limit,
                                      std::uint64_t process_peak) {
  if (cgroup && cgroup->has_memory_controller()) return cgroup->oom_kill();
  if (limit > 0 && process_peak > limit) return OutOfMemory{limit, process_peak};
  return std::nullopt;
}

MemoryLimit::MemoryLimit(EventLoop& loop, const std::optional<Cgroup>& cgroup, std::uint64_t bytes,
                         Sampling sampling)
    : bytes_(bytes),
      kernel_enforces_(bytes > 0 && cgroup && cgroup->limit_memory(bytes)),
      sampling_(std::move(sampling)),
      next_sample_(loop) {
  if (bytes > 0) next_sample_.after(sampling_.interval, [this] { sample(); });
}

void MemoryLimit::sample() {
  const TimePoint start = Clock::now();
  std::vector<Process> processes = sampling_.find_processes();
  const auto is_over = [&] {
    return !kernel_enforces_ && total_resident_bytes(processes) > bytes_;
  };
  // Resident sizes are quick to read, but count a shared page once for each of its users.
  if (is_over()) {
    for (Process& process : processes) process.resident_bytes = ProcessTable().own_bytes(process);
  }
  samples_over_limit_ = is_over() ? samples_over_limit_ + 1 : 0;
  std::optional<OutOfMemory> excess;
  if (samples_over_limit_ > sampling_.tolerated_samples)
    excess = OutOfMemory{bytes_, total_resident_bytes(processes)};
  sampling_.on_sample(processes, excess);
  // There is no grace period, within which the process could fill the host.
  if (excess) kill(std::ranges::max(processes, {}, &Process::resident_bytes).pid, SIGKILL);
  constexpr int idle_per_busy = 20;  // Where there are many processes, sampling slows down.
  const auto pause = std::chrono::ceil<Duration>(idle_per_busy * (Clock::now() - start));
  next_sample_.after(std::max(sampling_.interval, pause), [this] { sample(); });
}

}  // namespace ramify::cgroup
