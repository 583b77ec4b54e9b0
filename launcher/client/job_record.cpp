#include "launcher/client/job_record.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "base/cpu_set.h"
#include "base/host_list.h"
#include "base/text.h"

namespace ramify::client {

Time wall_clock() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

std::string format_time(Time time) {
  const std::time_t seconds = store_time(time) / 1000;
  std::tm local{};
  localtime_r(&seconds, &local);
  return fmt::format("{:%F %T}", local);
}

std::string label_of(const proto::Job& job) {
  return job.has_task() ? fmt::format("{}_{}", job.task().first_job(), job.task().index())
                        : std::to_string(job.id());
}

std::string state_of(const proto::Job& job) {
  if (job.state() == proto::Job::ENDING) return "completing";
  if (job.suspended()) return "suspended";
  return lowercase(job.state() == proto::Job::ENDED
                       ? proto::JobResult::Kind_Name(job.result().kind())
                       : proto::Job::State_Name(job.state()));
}

std::string state_of_run(const proto::Job& job) {
  const bool lost_a_node = job.result().kind() == proto::JobResult::NODE_FAIL;
  return is_earlier_run(job) && !lost_a_node ? "requeued" : state_of(job);
}

Duration time_suspended(const proto::Job& job, Time now) {
  const Duration current(job.suspended() ? store_time(now) - job.suspend_time() : 0);
  return Duration(job.suspended_ms()) + std::max(current, Duration());
}

proto::Job tasks_of(proto::Job job, std::uint32_t offset, std::uint32_t count) {
  if (!job.has_task()) return job;
  job.set_id(job.id() + offset);
  proto::Job::ArrayTask& task = *job.mutable_task();
  task.set_index(task.index() + offset * task.stride());
  task.set_following(count - 1);
  if (count == 1) task.clear_stride();
  for (proto::Dependency& each : *job.mutable_dependencies()) {
    if (each.id_stride() == 0) continue;
    each.set_first_job(each.first_job() + offset * each.id_stride());
    each.set_end_job(each.first_job() + (count - 1) * each.id_stride() + 1);
    each.set_name(fmt::format("{}_{}", each.name().substr(0, each.name().find('_')), task.index()));
  }
  return job;
}

std::uint32_t id_after(const proto::Job& job) {
  return job.id() + std::max<std::uint32_t>(job.request().components_size(), task_count(job));
}

std::optional<std::uint32_t> id_of_component(std::string_view name) {
  const std::size_t plus = name.find('+');
  const auto base = parse_number<std::uint32_t>(name.substr(0, plus));
  const auto offset = plus == npos ? 0 : parse_number<std::uint8_t>(name.substr(plus + 1));
  return base && offset ? std::optional(*base + *offset) : std::nullopt;
}

std::vector<proto::Job> components_of(const proto::Job& job) {
  if (job.request().components().empty()) return {job};
  std::vector<proto::Job> components;
  for (const sched::Request& request : job.request().components()) {
    const auto offset = static_cast<std::uint32_t>(components.size());
    proto::Job& component = components.emplace_back(job);
    component.set_id(job.id() + offset);
    *component.mutable_request() = request;
    component.set_partition(request.partition());
    component.clear_nodes();
    for (const proto::NodeAllocation& node : job.nodes()) {
      if (node.component() == offset) *component.add_nodes() = node;
    }
  }
  return components;
}

std::string user_of(const proto::Job& job) {
  return job.submitter().substr(0, job.submitter().rfind('@'));
}

std::uint32_t cpus_of(const proto::NodeAllocation& node) {
  return load_ranges<Cpu>(node.resources().cpus()).size();
}

std::string hosts_of(const google::protobuf::RepeatedPtrField<proto::NodeAllocation>& nodes) {
  std::vector<std::string> names;
  for (const proto::NodeAllocation& node : nodes) names.push_back(node.name());
  return fold_hosts(names);
}

std::vector<std::string> variables_of(const proto::Job& job) {
  std::vector<std::string> variables{
      fmt::format("RAMIFY_JOB={}", job.id()), "RAMIFY_ALLOCATION=" + label_of(job),
      "RAMIFY_JOB_NAME=" + job.name(), "RAMIFY_JOB_NODES=" + hosts_of(job.nodes())};
  if (restart_count(job) > 0)
    variables.push_back(fmt::format("RAMIFY_JOB_RESTARTS={}", restart_count(job)));
  if (job.has_task()) {
    variables.push_back(fmt::format("RAMIFY_ARRAY_JOB={}", job.task().first_job()));
    variables.push_back(fmt::format("RAMIFY_ARRAY_TASK={}", job.task().index()));
  }
  return variables;
}

}  // namespace ramify::client
