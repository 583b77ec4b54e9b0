#include "launcher/agent/usage_monitor.h"

#include <sys/wait.h>

#include <csignal>

#include "base/os/debug_log.h"
#include "base/size.h"
#include "base/step_result.h"
#include "launcher/overlay/reductions.h"

namespace ramify::agent {
namespace {

std::uint64_t microseconds_in(const timeval& time) {
  return time.tv_sec * 1'000'000 + time.tv_usec;
}

// The kernel counts a child's peak from before its exec, when it shared our memory.
std::uint64_t least_measurable_bytes() {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  return own.ru_maxrss * kibibyte;
}

}  // namespace

UsageMonitor::UsageMonitor(EventLoop& loop, ProcessTracker& tracker, Reporter& reporter,
                           std::uint64_t limit)
    : tracker_(tracker),
      reporter_(reporter),
      cgroup_(tracker.process_set().cgroup()),
      limit_(loop, cgroup_, limit,
             {.interval = Duration(100),
              .find_processes = [this] { return tracker_.process_set().processes(); },
              .on_sample = std::bind_front(&UsageMonitor::on_sample, this)}) {}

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
  // A shell passes its child's SIGKILL on as a status.
  const bool died_of_sigkill = os::status_of(wait_status) == status::killed_by(SIGKILL);
  if (limit_.bytes() > 0 || died_of_sigkill) {
    if (auto oom = judge_exit(cgroup_, limit_.bytes(), peak > least_measurable_bytes() ? peak : 0))
      report_oom(attribution_.blame_for_exit(rank, died_of_sigkill, peak), *oom);
  }
  attribution_.rank_exited(rank);
}

void UsageMonitor::on_orphan_exit(pid_t group, const rusage& used) {
  const auto leader = tracker_.leaders().find(group);
  count(leader == tracker_.leaders().end() ? std::nullopt : std::optional(leader->second), used);
}

proto::ResourceUsage UsageMonitor::usage() const {
  proto::ResourceUsage usage = usage_;
  usage.mutable_host_bytes()->set_amount(cgroup_ ? cgroup_->peak_memory() : 0);
  usage.mutable_host_bytes()->set_owner(number(reporter_.host()));
  return usage;
}

void UsageMonitor::on_sample(const std::vector<cgroup::Process>& processes,
                             std::optional<cgroup::OutOfMemory> excess) {
  OomAttribution::Sample sample;
  for (const auto& [rank, own] : tracker_.processes_by_rank(processes))
    sample[rank] = total_resident_bytes(own);
  const auto oom_kill = cgroup_ ? cgroup_->oom_kill() : std::nullopt;
  const auto victim = attribution_.add_sample(std::move(sample), oom_kill.has_value());
  if (victim && oom_kill) report_oom(*victim, *oom_kill);
  if (const auto largest = attribution_.largest_now(); largest && excess)
    report_oom(*largest, *excess);
}

void UsageMonitor::report_oom(Rank rank, const cgroup::OutOfMemory& oom) const {
  os::debug("rank {} ran out of memory, at a peak of {}", number(rank), format_size(oom.peak));
  proto::Failure failure;
  failure.mutable_out_of_memory()->set_limit(oom.limit);
  failure.mutable_out_of_memory()->set_peak(oom.peak);
  reporter_.fail(rank, std::move(failure));
}

}  // namespace ramify::agent
