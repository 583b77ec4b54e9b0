#include "launcher/controller/ready_jobs.h"

#include <fmt/format.h>

#include <algorithm>

namespace ramify::controller {
namespace {

// Less memory never fits worse, except where it also decides on overcommitting or on more CPUs.
std::string similarity_key(const ResolvedRequest& resolved) {
  sched::Request request = resolved.request;
  request.clear_time_limit_ms();
  if (!request.oversubscribe()) {
    request.set_memory_per_node(std::min<std::uint64_t>(request.memory_per_node(), 1));
    request.set_memory_per_gpu(std::min<std::uint64_t>(request.memory_per_gpu(), 1));
    if (resolved.partition->max_memory_per_cpu == 0)
      request.set_memory_per_cpu(std::min<std::uint64_t>(request.memory_per_cpu(), 1));
  }
  return fmt::format("{} {}", resolved.eligible.size(), request.SerializeAsString());
}

std::pair<const ResolvedRequest*, std::uint32_t> request_key(const Job& job) {
  const proto::Job::ArrayTask& task = job.record().task();
  return {job.scheduling.request.get(), task.throttle() > 0 ? task.first_job() : 0};
}

std::uint64_t memory_asked(const ResolvedRequest& resolved) {
  const sched::Request& request = resolved.request;
  return request.memory_per_node() + request.memory_per_cpu() + request.memory_per_gpu();
}

Duration time_asked(const ResolvedRequest& resolved) {
  return resolved.run_limit().value_or(Duration::max());
}

}  // namespace

// A partition's PriorityTier outranks any job's own priority.
QueueOrder order_of(const proto::Job& job, const Inventory& inventory) {
  const auto partition = inventory.partition(job.partition());
  const std::int64_t tier = partition ? (*partition)->priority_tier : 0;
  return {-((tier << 32U) + job.priority()), JobId{job.id()}};
}

void ReadyJobs::insert(const Job& job) {
  const ResolvedRequest& request = *job.scheduling.request;
  Similar& similar = groups_[similarity_key(request)];
  Identical& identical = similar.by_request[request_key(job)];
  if (identical.empty()) {
    similar.by_memory.emplace(memory_asked(request), &request);
    similar.by_limit.emplace(time_asked(request), &request);
  } else {
    similar.by_first_job.erase(identical.begin()->first);
  }
  identical.emplace(order_of(job.record(), inventory_), &job);
  similar.by_first_job.emplace(identical.begin()->first, &identical);
}

void ReadyJobs::erase(const Job& job) {
  const ResolvedRequest& request = *job.scheduling.request;
  const std::string key = similarity_key(request);
  Similar& similar = groups_.at(key);
  Identical& identical = similar.by_request.at(request_key(job));
  similar.by_first_job.erase(identical.begin()->first);
  identical.erase(order_of(job.record(), inventory_));
  if (!identical.empty()) {
    similar.by_first_job.emplace(identical.begin()->first, &identical);
    return;
  }
  similar.by_memory.erase(similar.by_memory.find({memory_asked(request), &request}));
  similar.by_limit.erase(similar.by_limit.find({time_asked(request), &request}));
  similar.by_request.erase(request_key(job));
  if (similar.by_request.empty()) groups_.erase(key);
}

}  // namespace ramify::controller
