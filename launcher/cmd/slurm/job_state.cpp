#include "launcher/cmd/slurm/job_state.h"

#include <algorithm>
#include <csignal>
#include <map>

#include "base/step_result.h"
#include "base/text.h"
#include "launcher/client/job_result.h"

namespace ramify::cmd::slurm {
namespace {

using proto::Job;
using proto::JobResult;

// The time from one stored time to another, or until now if the second is 0.
Duration time_between(std::int64_t start, std::int64_t end, sched::Time now) {
  if (start == 0) return {};
  return std::max(Duration((end != 0 ? end : client::store_time(now)) - start), Duration());
}

}  // namespace

std::string slurm_state_of(const Job& job) {
  if (job.state() == Job::ENDED) return JobResult::Kind_Name(job.result().kind());
  if (job.state() == Job::ENDING) return "COMPLETING";
  return job.suspended() ? "SUSPENDED" : Job::State_Name(job.state());
}

std::string_view state_code(std::string_view state) {
  const auto* found = std::ranges::find(job_state_names, state, &JobStateName::name);
  return found == job_state_names.end() ? "?" : found->code;
}

Result<JobStates> parse_job_states(std::string_view list) {
  JobStates states;
  for (const std::string_view word : words(list, ", ")) {
    const std::string typed = lowercase(word);
    bool is_known = false;
    for (const auto& [name, code] : job_state_names) {
      if (typed != "all" && typed != lowercase(name) && typed != lowercase(code)) continue;
      states.emplace(name);
      is_known = true;
    }
    if (!is_known) {
      return fail("Invalid job state specified: {}. 'squeue --helpstate' lists the states",
                  quote(word));
    }
  }
  return states;
}

std::string reason_of(const Entry& entry) {
  static const std::map<std::string, std::string> of_waiting{
      {"resources", "Resources"},          {"priority", "Priority"},
      {"reservation", "Reservation"},      {"unavailable_nodes", "ReqNodeNotAvail"},
      {"partition_down", "PartitionDown"}, {"throttle", "JobArrayTaskLimit"},
      {"dependency", "Dependency"},        {"held", "JobHeldUser"},
      {"begin_time", "BeginTime"},         {"configuration", "BadConstraints"},
      {"paused", "SystemFailure"}};
  const JobResult& result = entry.job().result();
  if (result.reason() == JobResult::DEPENDENCY_BROKEN) return "DependencyNeverSatisfied";
  if (result.reason() == JobResult::START_FAILED) return "JobLaunchFailure";
  switch (result.kind()) {
    case JobResult::FAILED: return "NonZeroExitCode";
    case JobResult::TIMEOUT: return "TimeLimit";
    case JobResult::OUT_OF_MEMORY: return "OutOfMemory";
    case JobResult::NODE_FAIL: return "NodeDown";
    default: return of_waiting.contains(entry.reason()) ? of_waiting.at(entry.reason()) : "None";
  }
}

ExitCode exit_code_of(const JobResult& result) {
  if (result.kind() == JobResult::NODE_FAIL) return {.code = 1};
  if (result.kind() == JobResult::TIMEOUT) return {.signal = SIGTERM};
  const int signal = result.status() - status::killed_by(0);
  if (signal > 0 && signal < NSIG && !result.is_exit_code()) return {.signal = signal};
  return {.code = result.status()};
}

ExitCode exit_code_of(const Job& job) {
  return job.nodes().empty() ? ExitCode() : exit_code_of(job.result());
}

std::string to_string(ExitCode exit) { return fmt::format("{}:{}", exit.code, exit.signal); }

std::chrono::seconds run_time_of(const Job& job, sched::Time now) {
  const Duration time =
      time_between(job.started(), job.ended(), now) - client::time_suspended(job, now);
  return std::chrono::floor<std::chrono::seconds>(std::max(time, Duration()));
}

std::chrono::seconds run_time_of(const proto::JobStep& step, sched::Time now) {
  return std::chrono::floor<std::chrono::seconds>(time_between(step.started(), step.ended(), now));
}

std::chrono::seconds suspended_time_of(const Job& job, sched::Time now) {
  return std::chrono::floor<std::chrono::seconds>(client::time_suspended(job, now));
}

std::int64_t eligible_time_of(const Entry& entry) {
  const Job& job = entry.job();
  if (job.started() == 0 && (job.held() || entry.reason() == "dependency")) return 0;
  return std::max(job.submitted(), job.not_before());
}

std::string format_task_indexes(const client::TaskIndexes& indexes, std::uint32_t throttle) {
  return indexes.to_string() + (throttle > 0 ? fmt::format("%{}", throttle) : "");
}

proto::JobStep batch_step_of(const Job& job) {
  proto::JobStep step;
  step.set_name("batch");
  step.set_started(job.started());
  step.set_ended(job.ended());
  const bool timed_out = job.result().kind() == JobResult::TIMEOUT;
  *step.mutable_result() = timed_out ? client::make_result(JobResult::JOB_ENDED) : job.result();
  proto::NodeAllocation& node = *step.add_nodes() = job.nodes(0);
  node.set_ranks(1);
  node.clear_usage();
  if (node.has_batch_usage()) *node.mutable_usage() = node.batch_usage();
  return step;
}

}  // namespace ramify::cmd::slurm
