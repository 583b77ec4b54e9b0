#include "launcher/agent/usage_monitor.h"

#include <sys/wait.h>

#include <csignal>
#include <set>

#include "base/os/debug_log.h"
#include "base/size.h"
#include "base/step_result.h"

namespace ramify::agent {

UsageMonitor::UsageMonitor(EventLoop& loop, const HostPlan& plan, ProcessTracker& tracker,
                           Reporter& reporter)
    : tracker_(tracker),
      reporter_(reporter),
      cgroup_(tracker.process_set().cgroup()),
      limit_(loop, cgroup_, plan.granted().resources().memory(),
             {.interval = Duration(100),
              .find_processes = [this] { return tracker_.process_set().processes(); },
              .on_sample = std::bind_front(&UsageMonitor::on_sample, this)}),
      first_rank_(plan.world.in_step(plan.world.local_ranks.front())),
      meter_(plan.has_usage_file ? std::optional(SharedUsage::inherited()) : std::nullopt),
      next_sample_(loop) {
  if (meter_.wants_samples()) schedule_sample();
}

void UsageMonitor::schedule_sample() {
  next_sample_.at(meter_.next_sample(), [this] {
    meter_.sample([this] { return find_processes(); });
    schedule_sample();
  });
}

// A process that has left both its parent and its rank's group counts for the host's first rank.
Rank UsageMonitor::rank_of_orphan(pid_t group) const {
  const auto leader = tracker_.leaders().find(group);
  return leader == tracker_.leaders().end() ? first_rank_ : leader->second;
}

UsageMeter::ProcessesByTask UsageMonitor::find_processes() const {
  const std::vector<cgroup::Process> all = tracker_.process_set().processes();
  UsageMeter::ProcessesByTask found = tracker_.processes_by_rank(all);
  std::set<pid_t> placed;
  for (const auto& [rank, own] : found) {
    for (const cgroup::Process& process : own) placed.insert(process.pid);
  }
  for (const cgroup::Process& process : all) {
    if (!placed.contains(process.pid)) found[rank_of_orphan(process.group)].push_back(process);
  }
  return found;
}

void UsageMonitor::before_kill() {
  if (!tracker_.ranks().empty())
    meter_.sample([this] { return find_processes(); }, UsageMeter::Depth::quick);
}

void UsageMonitor::on_clean() {
  next_sample_.cancel();
  meter_.on_all_gone();
}

void UsageMonitor::on_rank_exit(Rank rank, int wait_status, const rusage& used) {
  meter_.on_exit(rank, used);
  const std::uint64_t peak = used.ru_maxrss * kibibyte;
  // A shell passes its child's SIGKILL on as a status.
  const bool died_of_sigkill = os::status_of(wait_status) == status::killed_by(SIGKILL);
  if (limit_.bytes() > 0 || died_of_sigkill) {
    const bool is_own_peak = peak <= meter_.tasks().measured_peak(rank);
    if (auto oom = judge_exit(cgroup_, limit_.bytes(), is_own_peak ? peak : 0))
      report_oom(attribution_.blame_for_exit(rank, died_of_sigkill, peak), *oom);
  }
  attribution_.rank_exited(rank);
}

void UsageMonitor::on_orphan_exit(pid_t group, const rusage& used) {
  meter_.on_exit(rank_of_orphan(group), used);
}

proto::ResourceUsage UsageMonitor::usage() const {
  const proto::Usage total = meter_.tasks().total();
  proto::ResourceUsage usage;
  usage.set_microseconds(total.user_us() + total.system_us());
  usage.mutable_rank_bytes()->set_amount(total.max_memory().amount());
  usage.mutable_rank_bytes()->set_owner(total.max_memory().task());
  usage.mutable_rank_bytes()->set_is_upper_bound(
      meter_.tasks().measured_peak(Rank{total.max_memory().task()}) == 0);
  usage.mutable_rank_microseconds()->set_amount(total.max_cpu_us().amount());
  usage.mutable_rank_microseconds()->set_owner(total.max_cpu_us().task());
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
