#include "launcher/controller/job_start.h"

#include <algorithm>
#include <map>

#include "base/environment.h"
#include "base/size.h"
#include "launcher/client/slurm_variables.h"

namespace ramify::controller {
namespace {

// The script was stored at submission, and the record has what a user has changed since.
void take_updates(proto::BatchScript& script, const proto::Job& job) {
  const proto::Job::Metadata& metadata = job.metadata();
  if (!metadata.directory().empty()) script.set_directory(metadata.directory());
  if (!metadata.input().empty()) script.set_input(metadata.input());
  if (!metadata.output().empty()) script.set_output(metadata.output());
  if (!metadata.errors().empty()) script.set_errors(metadata.errors());
  if (!job.has_slurm_variables() || job.request().components_size() > 0) return;

  const sched::Request& request = job.request();
  const auto text = [](std::uint64_t value) { return value == 0 ? "" : std::to_string(value); };
  const std::map<std::string_view, std::string> values{
      {"SLURM_CPUS_PER_TASK", text(request.cpus_per_rank())},
      {"SLURM_MEM_PER_NODE", text(request.memory_per_node() / mebibyte)},
      {"SLURM_MEM_PER_CPU", text(request.memory_per_cpu() / mebibyte)},
      {"SLURM_JOB_ACCOUNT", metadata.account()},
      {"SLURM_JOB_QOS", metadata.qos()}};
  for (const auto& [name, value] : values) {
    if (value.empty()) continue;
    auto& environment = *script.mutable_environment();
    const auto given = std::ranges::find(environment, name, variable_name);
    (given == environment.end() ? *environment.Add() : *given) = fmt::format("{}={}", name, value);
  }
}

}  // namespace

spec::PatternFields pattern_fields_of(const proto::Job& job) {
  constexpr std::uint32_t slurms_no_index = UINT32_MAX - 1;
  std::string name = job.name();
  std::ranges::replace(name, '/', '_');
  return {{'j', std::to_string(job.id())},
          {'J', std::to_string(job.id())},
          {'A', std::to_string(job.has_task() ? job.task().first_job() : job.id())},
          {'a', std::to_string(job.has_task() || !job.has_slurm_variables() ? job.task().index()
                                                                            : slurms_no_index)},
          {'u', client::user_of(job)},
          {'x', name},
          {'N', job.nodes().empty() ? "" : job.nodes(0).name()},
          {'n', "0"},
          {'t', "0"},
          {'s', "batch"}};
}

void add_script(proto::JobStart& start, const proto::Job& job, proto::BatchScript script) {
  take_updates(script, job);
  const spec::PatternFields fields = pattern_fields_of(job);
  script.set_input(spec::expand_pattern(script.input(), fields));
  if (script.output().empty())
    script.set_output(job.has_task() ? "ramify-%A_%a.out" : "ramify-%j.out");
  script.set_output(spec::expand_pattern(script.output(), fields));
  script.set_errors(script.errors().empty() ? script.output()
                                            : spec::expand_pattern(script.errors(), fields));
  *start.mutable_script() = std::move(script);
  for (std::string& variable : client::variables_of(job)) start.add_variables(std::move(variable));
  start.set_is_slurm_job(job.has_slurm_variables());
  if (job.has_slurm_variables()) {
    for (std::string& variable : client::slurm_variables_of_script(job))
      start.add_variables(std::move(variable));
  }
  for (const NodeAllocation& node : job.nodes())
    *start.mutable_hostfile() += fmt::format("{} slots={}\n", node.name(), node.ranks());
}

JobResult timeout_result(const proto::Job& job) {
  const auto allowed =
      static_cast<std::uint64_t>(job.deadline() - job.started()) - job.suspended_ms();
  return (job.time_limit_ms() > 0 && allowed >= job.time_limit_ms()) || job.request().reservation().empty()
             ? make_result(JobResult::TIME_LIMIT, {.limit = job.deadline() == 0 ? 0 : allowed})
             : make_result(JobResult::RESERVATION_ENDED, {.name = job.request().reservation()});
}

}  // namespace ramify::controller
