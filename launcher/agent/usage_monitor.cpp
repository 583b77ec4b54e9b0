#include "launcher/agent/usage_monitor.h"

#include <sys/wait.h>

#include <csignal>
#include <numeric>

#include "base/size.h"
#include "base/step_result.h"
#include "launcher/overlay/reductions.h"

namespace ramify::agent {
namespace {

constexpr Duration sampling_interval{100};
constexpr int idle_per_busy = 20;  // Where there are many processes, sampling slows down.

std::uint64_t microseconds_in(const timeval& time) {
  return time.tv_sec * 1'000'000 + time.tv_usec;
}

// The kernel counts a child's peak from before its exec, when it shared our memory.
std::uint64_t least_measurable_bytes() {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  return own.ru_maxrss * kibibyte;
}

// By the signal itself, or by the status with which a shell passes it on.
bool tells_of_sigkill(int wait_status) {
  return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                  : WEXITSTATUS(wait_status) == status::killed_by(SIGKILL);
}

std::uint64_t total_bytes(const std::vector<cgroup::Process>& processes) {
  return std::transform_reduce(
      processes.begin(), processes.end(), std::uint64_t{0}, std::plus(),
      [](const cgroup::Process& process) { return process.resident_bytes; });
}

}  // namespace

UsageMonitor::UsageMonitor(EventLoop& loop, ProcessTracker& tracker, Reporter& reporter,
                           std::uint64_t limit)
    : tracker_(tracker),
      reporter_(reporter),
      limit_(limit),
      kernel_enforces_(limit > 0 && tracker.process_set().limit_memory(limit)),
      next_sample_(loop) {
  if (limit > 0) next_sample_.after(sampling_interval, [this] { sample(); });
}

void UsageMonitor::count(std::optional<Rank> rank, const rusage& used) {
  proto::ResourceUsage usage;
  usage.set_microseconds(microseconds_in(used.ru_utime) + microseconds_in(used.ru_stime));
  if (rank) {
    const std::uint64_t peak = used.ru_maxrss * kibibyte;
    usage.mutable_rank_bytes()->set_amount(peak);
    usage.mutable_rank_bytes()->set_owner(number(*rank));
    usage.mutable_rank_bytes()->set_is_upper_bound(peak <= least_measurable_bytes());
    usage.mutable_rank_microseconds()->set_amount(microseconds_[*rank] += usage.microseconds());
    usage.mutable_rank_microseconds()->set_owner(number(*rank));
  }
  overlay::merge(usage_, usage);
}

void UsageMonitor::on_rank_exit(Rank rank, int wait_status, const rusage& used) {
  count(rank, used);
  const std::uint64_t peak = used.ru_maxrss * kibibyte;
  const bool is_measured = peak > least_measurable_bytes();
  if (limit_ > 0 && !kernel_enforces_ && is_measured && peak > limit_) {  // Between two samples.
    sampled_peak_ = std::max(sampled_peak_, peak);
    report_oom(rank, true);
  } else if (kernel_enforces_ || tells_of_sigkill(wait_status)) {
    const cgroup::MemoryStats record = tracker_.process_set().memory();
    if (record.kernel_killed) {
      const auto largest = suspects_.largest_recently();
      const bool is_victim = tells_of_sigkill(wait_status) || !largest || peak >= largest->bytes;
      report_oom(is_victim ? rank : largest->rank, limit_ > 0 && record.limit_reached);
    }
  }
  suspects_.rank_exited(rank);
}

proto::ResourceUsage UsageMonitor::usage() const {
  proto::ResourceUsage usage = usage_;
  usage.mutable_host_bytes()->set_amount(tracker_.process_set().memory().peak_bytes);
  usage.mutable_host_bytes()->set_owner(number(reporter_.host()));
  return usage;
}

void UsageMonitor::sample() {
  const TimePoint start = Clock::now();
  std::vector<cgroup::Process> processes = tracker_.process_set().processes();
  // Resident sizes are quick to read, but count a shared page once for each of its users.
  if (!kernel_enforces_ && total_bytes(processes) > limit_) {
    for (auto& process : processes)
      process.resident_bytes = cgroup::ProcessTable().own_bytes(process);
  }
  // After a kill, the samples from around it are the evidence.
  if (!kill_seen_) suspects_.add_sample(add_up_by_rank(processes));
  const auto largest = kernel_enforces_ ? suspects_.largest_recently() : suspects_.largest_now();

  if (kernel_enforces_) {
    // The kernel may have killed a process that is no rank. If it was one, its exit comes first.
    const cgroup::MemoryStats record = tracker_.process_set().memory();
    if (std::exchange(kill_seen_, record.kernel_killed) && largest)
      report_oom(largest->rank, record.limit_reached);
  } else if (const std::uint64_t total = total_bytes(processes); total > limit_ && largest) {
    sampled_peak_ = std::max(sampled_peak_, total);
    report_oom(largest->rank, true);
    // At once, as the kernel would: it could fill the host within the grace period.
    kill(std::ranges::max(processes, {}, &cgroup::Process::resident_bytes).pid, SIGKILL);
  }
  const Clock::duration rest =
      std::max<Clock::duration>(sampling_interval, idle_per_busy * (Clock::now() - start));
  next_sample_.at(Clock::now() + rest, [this] { sample(); });
}

std::map<Rank, std::uint64_t> UsageMonitor::add_up_by_rank(
    const std::vector<cgroup::Process>& processes) const {
  std::map<Rank, std::uint64_t> bytes;
  for (const auto& [rank, family] : tracker_.processes_by_rank(processes))
    bytes[rank] = total_bytes(family);
  return bytes;
}

void UsageMonitor::report_oom(Rank rank, bool by_limit) const {
  proto::Failure failure;
  proto::Failure::OutOfMemory& facts = *failure.mutable_out_of_memory();
  if (by_limit) facts.set_limit(limit_);
  const std::uint64_t kernels = tracker_.process_set().memory().peak_bytes;
  // Before Linux 5.19, version 2 keeps no peak.
  facts.set_peak(std::max({sampled_peak_, kernels, kernel_enforces_ && by_limit ? limit_ : 0}));
  reporter_.fail(rank, std::move(failure));
}

}  // namespace ramify::agent
