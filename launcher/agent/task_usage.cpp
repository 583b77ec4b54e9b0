#include "launcher/agent/task_usage.h"

#include <algorithm>

#include "launcher/spec/usage.h"

namespace ramify::agent {

void TaskUsage::on_start(Rank task, std::uint64_t inherited_bytes) {
  tasks_[task].inherited_bytes = inherited_bytes;
}

void TaskUsage::on_exit(Rank task, cgroup::CpuTime time, std::uint64_t peak_bytes) {
  Task& own = tasks_[task];
  own.exited += time;
  own.running = own.running.without(time);
  std::uint64_t& peak = peak_bytes > own.inherited_bytes ? own.peak : own.peak_at_most;
  peak = std::max(peak, peak_bytes);
}

void TaskUsage::on_sample(Rank task, cgroup::CpuTime time, std::uint64_t bytes) {
  Task& own = tasks_[task];
  own.running = time;
  own.peak = std::max(own.peak, bytes);
}

void TaskUsage::drop_samples() {
  for (auto& [rank, task] : tasks_) task.running = {};
}

std::uint64_t TaskUsage::measured_peak(Rank task) const {
  return tasks_.contains(task) ? tasks_.at(task).peak : 0;
}

proto::Usage TaskUsage::total() const {
  proto::Usage total;
  for (const auto& [rank, task] : tasks_) {
    cgroup::CpuTime time = task.exited;
    time += task.running;
    proto::Usage one;
    one.set_tasks(1);
    one.set_user_us(time.user_us);
    one.set_system_us(time.system_us);
    one.set_memory(task.peak > 0 ? task.peak : task.peak_at_most);
    for (auto* extreme : {one.mutable_max_memory(), one.mutable_min_memory()}) {
      extreme->set_amount(one.memory());
      extreme->set_task(number(rank));
    }
    for (auto* extreme : {one.mutable_max_cpu_us(), one.mutable_min_cpu_us()}) {
      extreme->set_amount(time.total_us());
      extreme->set_task(number(rank));
    }
    spec::add_usage(total, one);
  }
  return total;
}

}  // namespace ramify::agent
