#include "launcher/cluster/records.h"

#include <fmt/chrono.h>

#include <csignal>
#include <ctime>

#include "base/cpu_set.h"
#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/step/verdict.h"

namespace ramify::cluster {

Time wall_clock() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

std::string format_time(Time time) {
  const std::time_t seconds = store_time(time) / 1000;
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return fmt::format("{:%F %T}", parts);
}

std::string label_of(const wire::Job& job) {
  return job.has_task() ? fmt::format("{}_{}", job.task().first_job(), job.task().index())
                        : std::to_string(job.id());
}

std::string state_of(const wire::Job& job) {
  if (job.state() == wire::Job::ENDING) return "completing";
  return lowercase(job.state() == wire::Job::ENDED ? wire::Ending::Kind_Name(job.ending().kind())
                                                   : wire::Job::State_Name(job.state()));
}

std::uint32_t id_after(const wire::Job& job) {
  return job.id() + std::max(job.request().components_size(), 1);
}

std::optional<std::uint32_t> id_of_component(std::string_view name) {
  const std::size_t plus = name.find('+');
  const auto base = parse_number<std::uint32_t>(name.substr(0, plus));
  const auto offset = plus == npos ? 0 : parse_number<std::uint8_t>(name.substr(plus + 1));
  return base && offset ? std::optional(*base + *offset) : std::nullopt;
}

std::vector<wire::Job> components_of(const wire::Job& job) {
  if (job.request().components().empty()) return {job};
  std::vector<wire::Job> components;
  for (const sched::Request& request : job.request().components()) {
    const auto offset = static_cast<std::uint32_t>(components.size());
    wire::Job& component = components.emplace_back(job);
    component.set_id(job.id() + offset);
    *component.mutable_request() = request;
    component.set_partition(request.partition());
    component.clear_parts();
    for (const wire::Part& part : job.parts()) {
      if (part.component() == offset) *component.add_parts() = part;
    }
  }
  return components;
}

std::string user_of(const wire::Job& job) {
  return job.submitter().substr(0, job.submitter().rfind('@'));
}

std::uint32_t cpus_of(const wire::Part& part) {
  return load_bounds<Cpu>(part.allotment().cpus()).size();
}

std::string hosts_of(const google::protobuf::RepeatedPtrField<wire::Part>& parts) {
  std::vector<std::string> names;
  for (const wire::Part& part : parts) names.push_back(part.node());
  return fold_hosts(names);
}

std::vector<std::string> variables_of(const wire::Job& job) {
  std::vector<std::string> variables{
      fmt::format("RAMIFY_JOB={}", job.id()), "RAMIFY_ALLOCATION=" + label_of(job),
      "RAMIFY_JOB_NAME=" + job.name(), "RAMIFY_JOB_NODES=" + hosts_of(job.parts())};
  if (job.run() > 0) variables.push_back(fmt::format("RAMIFY_JOB_RESTARTS={}", job.run()));
  if (job.has_task()) {
    variables.push_back(fmt::format("RAMIFY_ARRAY_JOB={}", job.task().first_job()));
    variables.push_back(fmt::format("RAMIFY_ARRAY_TASK={}", job.task().index()));
  }
  return variables;
}

wire::Ending make_ending(wire::Ending::Kind kind, int status, std::string why) {
  wire::Ending ending;
  ending.set_kind(kind);
  ending.set_status(status);
  ending.set_why(std::move(why));
  return ending;
}

wire::Ending node_failure(std::string_view node, std::string_view why) {
  return make_ending(wire::Ending::NODE_FAIL, status::own_failure,
                     fmt::format("lost node {}: {}", node, why));
}

wire::Ending cancellation(std::string why) {
  return make_ending(wire::Ending::CANCELLED, status::killed_by(SIGTERM), std::move(why));
}

wire::Ending out_of_memory(std::string_view job, std::string_view step, std::uint64_t limit,
                           std::uint64_t peak) {
  return make_ending(wire::Ending::OUT_OF_MEMORY, status::killed_by(SIGKILL),
                     fmt::format("ran out of memory in step {}.{}: its limit on that node is {}, "
                                 "and its peak was {}. Raise --mem",
                                 job, step, format_size(limit), format_size(peak)));
}

wire::Ending ending_of(const wire::Job& job) {
  wire::Ending ending = job.ending();
  ending.set_why(fmt::format("job {} {}", label_of(job), ending.why()));
  return ending;
}

}  // namespace ramify::cluster
