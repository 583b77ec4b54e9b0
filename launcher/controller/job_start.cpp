#include "launcher/controller/job_start.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/size.h"
#include "launcher/client/slurm_variables.h"

namespace ramify::controller {
namespace {

// A step inherits these variables, so a stale one would ask for what the job no longer has.
void update_variables(std::vector<std::string>& environment, const proto::Job& job) {
  const auto has = [&](std::string_view name) {
    return find_variable(environment, name).has_value();
  };
  const auto set = [&](std::string_view name, const auto& value) {
    set_variables(environment, std::array{fmt::format("{}={}", name, value)});
  };
  const auto set_memory = [&](std::string_view name, std::uint64_t bytes) {
    std::erase_if(environment,
                  [](std::string_view entry) { return entry.starts_with("SLURM_MEM_PER_"); });
    set(name, bytes / mebibyte);
  };
  const sched::Request& request = job.request();
  if (request.memory_per_node() > 0 || request.all_memory())
    set_memory("SLURM_MEM_PER_NODE", request.memory_per_node());
  if (request.memory_per_cpu() > 0) set_memory("SLURM_MEM_PER_CPU", request.memory_per_cpu());
  // A count that only follows from --cpus-per-gpu is not exported.
  if (request.cpus_per_rank() > 0 && (has("SLURM_CPUS_PER_TASK") || !has("SLURM_CPUS_PER_GPU")))
    set("SLURM_CPUS_PER_TASK", request.cpus_per_rank());
  if (request.ranks_per_node() > 0 && has("SLURM_NTASKS_PER_NODE"))
    set("SLURM_NTASKS_PER_NODE", request.ranks_per_node());
  if (!job.metadata().account().empty()) set("SLURM_JOB_ACCOUNT", job.metadata().account());
  if (!job.metadata().qos().empty()) set("SLURM_JOB_QOS", job.metadata().qos());
}

// The script was stored at submission, and the record has what a user has changed since.
void take_updates(proto::BatchScript& script, const proto::Job& job) {
  const proto::Job::Metadata& metadata = job.metadata();
  if (!metadata.directory().empty()) script.set_directory(metadata.directory());
  if (!metadata.input().empty()) script.set_input(metadata.input());
  if (!metadata.output().empty()) script.set_output(metadata.output());
  if (!metadata.errors().empty()) script.set_errors(metadata.errors());
  if (!job.has_slurm_variables() || job.request().components_size() > 0) return;

  std::vector<std::string> environment(script.environment().begin(), script.environment().end());
  update_variables(environment, job);
  script.mutable_environment()->Assign(environment.begin(), environment.end());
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
  return (job.time_limit_ms() > 0 && allowed >= job.time_limit_ms()) ||
                 job.request().reservation().empty()
             ? make_result(JobResult::TIME_LIMIT, {.limit = job.deadline() == 0 ? 0 : allowed})
             : make_result(JobResult::RESERVATION_ENDED, {.name = job.request().reservation()});
}

}  // namespace ramify::controller
