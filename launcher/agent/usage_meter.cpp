#include "launcher/agent/usage_meter.h"

#include <algorithm>
#include <ctime>

#include "base/size.h"
#include "cgroup/memory_limit.h"
#include "launcher/agent/keeper.h"

namespace ramify::agent {
namespace {

using cgroup::CpuTime;

rusage rusage_of(int who) {
  rusage used{};
  getrusage(who, &used);
  return used;
}

std::chrono::nanoseconds time_of_this_thread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

CpuTime cpu_time_in(std::span<const cgroup::Process> processes) {
  CpuTime time;
  for (const cgroup::Process& process : processes) time += process.cpu_time;
  return time;
}

}  // namespace

UsageMeter::UsageMeter(std::optional<SharedUsage> shared)
    : shared_(std::move(shared)), earlier_steps_(rusage_of(RUSAGE_CHILDREN)) {}

// The kernel's counts of pages are kept for each CPU, and so are not quite exact.
void UsageMeter::on_start(Rank task) {
  tasks_.on_start(task, rusage_of(RUSAGE_SELF).ru_maxrss * kibibyte + mebibyte);
}

void UsageMeter::on_exit(Rank task, const rusage& used) {
  tasks_.on_exit(task, CpuTime::of(used), used.ru_maxrss * kibibyte);
  if (are_all_gone_) publish();  // A process leaves its cgroup before it can be waited for.
}

void UsageMeter::count_children(Rank task) {
  const ReapedUsage reaped = take_reaped_usage();
  tasks_.on_exit(task, reaped.time, reaped.peak_bytes);
}

void UsageMeter::adopt(std::span<const cgroup::Process> processes) {
  before_adoption_ = cpu_time_in(processes);
}

// Resident sizes are quick to read, but count a shared page once for each of its users. The slow
// and exact sizes are read only if the sum could raise the task's peak by much.
std::uint64_t UsageMeter::resident_bytes_of(Rank task, const Processes& processes,
                                            Depth depth) const {
  const std::uint64_t peak = tasks_.measured_peak(task);
  const std::uint64_t sum = cgroup::total_resident_bytes(processes);
  if (depth == Depth::quick || processes.size() < 2 || sum <= peak + peak / 16)
    return std::min(sum, peak);
  std::uint64_t exact = 0;
  for (const cgroup::Process& process : processes)
    exact += cgroup::ProcessTable().own_bytes(process);
  return exact;
}

void UsageMeter::sample(const FindProcesses& find_processes, Depth depth) {
  if (!shared_) return;
  const std::chrono::nanoseconds before = time_of_this_thread();
  const proto::Usage earlier = before_adoption_ ? tasks_.total() : proto::Usage();
  if (!before_adoption_) tasks_.drop_samples();
  resident_bytes_ = 0;
  for (const auto& [task, processes] : find_processes()) {
    CpuTime time = cpu_time_in(processes).without(before_adoption_.value_or(CpuTime()));
    // An adopted process takes its time along when it exits.
    if (before_adoption_) time += CpuTime{earlier.user_us(), earlier.system_us()}.without(time);
    for (const cgroup::Process& process : processes)
      tasks_.on_sample(task, time, cgroup::ProcessTable().peak_bytes(process.pid));
    const std::uint64_t bytes = resident_bytes_of(task, processes, depth);
    tasks_.on_sample(task, time, bytes);
    resident_bytes_ += bytes;
  }
  sampled_ = Clock::now();
  publish();
  if (depth == Depth::quick) return;

  constexpr int idle_per_busy = 100;
  const Clock::duration usual =
      std::clamp<Clock::duration>((sampled_ - began_) / 10, min_interval, max_interval);
  next_sample_ =
      sampled_ + std::max<Clock::duration>(usual, idle_per_busy * (time_of_this_thread() - before));
}

void UsageMeter::on_all_gone() {
  are_all_gone_ = true;
  tasks_.drop_samples();
  resident_bytes_ = 0;
  publish();
}

void UsageMeter::publish() {
  if (!shared_) return;
  const rusage own = rusage_of(RUSAGE_SELF);
  proto::UsageSample sample;
  *sample.mutable_usage() = tasks_.total();
  sample.set_taken_ms(sampled_.time_since_epoch() / Duration(1));
  sample.set_resident_bytes(resident_bytes_);
  CpuTime own_time = CpuTime::of(own);
  own_time += CpuTime::of(earlier_steps_);
  sample.mutable_own()->set_user_us(own_time.user_us);
  sample.mutable_own()->set_system_us(own_time.system_us);
  sample.mutable_own()->set_memory(std::max(own.ru_maxrss, earlier_steps_.ru_maxrss) * kibibyte);
  shared_->write(sample);
}

}  // namespace ramify::agent
