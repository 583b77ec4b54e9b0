#include "launcher/cmd/slurm/accounting_record.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "launcher/controller/job_start.h"

namespace ramify::cmd::slurm {
namespace {

using proto::JobResult;

constexpr ExitCode out_of_memory_exit{.signal = 125};  // No signal: it is Slurm's SIG_OOM.

std::vector<std::string> host_names_of(const NodeAllocations& nodes) {
  std::vector<std::string> names;
  for (const proto::NodeAllocation& node : nodes) names.push_back(node.name());
  return names;
}

// A job keeps its state until its nodes are clear, since it may yet return to the queue.
std::string accounted_state_of(const proto::Job& job) {
  if (client::state_of_run(job) == "requeued") return "REQUEUED";
  if (job.state() != proto::Job::ENDING) return slurm_state_of(job);
  return job.nodes().empty() ? "PENDING" : "RUNNING";
}

ExitCode accounted_exit_of(const proto::Job& job) {
  const JobResult::Kind kind = job.result().kind();
  if (job.ended() == 0 || kind == JobResult::CANCELLED || kind == JobResult::TIMEOUT) return {};
  return kind == JobResult::OUT_OF_MEMORY ? out_of_memory_exit : exit_code_of(job);
}

AccountingRecord record_of_job(const Entry& entry, sched::Time now) {
  const proto::Job& job = entry.job();
  const std::uint32_t offset = entry.component().offset();
  return {.id = entry.has_component() ? fmt::format("{}+{}", job.id() - offset, offset)
                                      : client::label_of(job),
          .raw_id = std::to_string(job.id()),
          .name = job.name(),
          .state = accounted_state_of(job),
          .exit_code = accounted_exit_of(job),
          .submitted = job.submitted(),
          .eligible = eligible_time_of(entry),
          .started = job.started(),
          .ended = job.ended(),
          .elapsed = run_time_of(job, now),
          .suspended = suspended_time_of(job, now),
          .requested = requested_tres(entry),
          .allocated = allocated_tres(job.nodes()),
          .hosts = host_names_of(job.nodes()),
          .usage = account_usage(job.nodes())};
}

AccountingRecord record_of_step(const AccountingRecord& job, const proto::JobStep& step,
                                const std::string& name, sched::Time now) {
  AccountingRecord record{.id = fmt::format("{}.{}", job.id, name),
                          .raw_id = fmt::format("{}.{}", job.raw_id, name),
                          .step = name,
                          .name = step.name(),
                          .state = job.state,
                          .submitted = step.started(),
                          .eligible = step.started(),
                          .started = step.started(),
                          .ended = step.ended(),
                          .elapsed = run_time_of(step, now),
                          .requested = allocated_tres(step.nodes()),
                          .allocated = allocated_tres(step.nodes()),
                          .tasks = tasks_of(step.nodes()),
                          .hosts = host_names_of(step.nodes()),
                          .usage = account_usage(step.nodes())};
  if (name == "batch" || name == "extern")
    std::tie(record.elapsed, record.suspended) = std::tie(job.elapsed, job.suspended);
  if (step.ended() == 0) return record;
  const JobResult::Kind kind = step.result().kind();
  record.exit_code =
      kind == JobResult::OUT_OF_MEMORY ? out_of_memory_exit : exit_code_of(step.result());
  // To Slurm, a step that any signal ended was cancelled.
  const bool was_killed = kind == JobResult::FAILED && record.exit_code.signal != 0;
  record.state = JobResult::Kind_Name(was_killed ? JobResult::CANCELLED : kind);
  return record;
}

// It is on those of the job's nodes that have adopted a process, and each such is one of its tasks.
proto::JobStep extern_step_of(const proto::Job& job) {
  proto::JobStep step;
  step.set_name("extern");
  step.set_started(job.started());
  step.set_ended(job.ended());
  for (const proto::NodeAllocation& node : job.nodes()) {
    if (!node.has_extern_usage()) continue;
    proto::NodeAllocation& own = *step.add_nodes() = node;
    own.set_ranks(node.extern_usage().tasks());
    *own.mutable_usage() = node.extern_usage();
  }
  return step;
}

std::vector<AccountingRecord> records_of_steps(const Entry& entry, const AccountingRecord& job,
                                               sched::Time now) {
  std::vector<AccountingRecord> records;
  if (job.hosts.empty()) return records;
  if (entry.job().is_batch() && entry.component().offset() == 0)
    records.push_back(record_of_step(job, batch_step_of(entry.job()), "batch", now));
  if (const proto::JobStep step = extern_step_of(entry.job()); !step.nodes().empty())
    records.push_back(record_of_step(job, step, "extern", now));

  std::map<std::uint32_t, proto::JobStep> steps;
  for (const auto* some : {&entry.ended_steps(), &entry.job().steps()}) {
    for (const proto::JobStep& step : *some) steps[step.number()] = step;
  }
  // Each component of a heterogeneous job shows the part of a step that ran on its own nodes.
  const std::set<std::string> own_hosts(job.hosts.begin(), job.hosts.end());
  const auto is_foreign = [&](const auto& node) { return !own_hosts.contains(node.name()); };
  for (auto& [number, step] : steps) {
    // After an outage, the controller ends a step when it hears that the job ended earlier.
    if (job.ended != 0 && step.ended() > job.ended)
      step.set_ended(std::max(job.ended, step.started()));
    NodeAllocations& nodes = *step.mutable_nodes();
    nodes.erase(std::remove_if(nodes.begin(), nodes.end(), is_foreign), nodes.end());
    if (!nodes.empty()) records.push_back(record_of_step(job, step, std::to_string(number), now));
  }
  return records;
}

}  // namespace

std::string AccountedJob::qos() const {
  return metadata().qos().empty() ? std::string(default_qos) : metadata().qos();
}

// Slurm records no reason for a job that only waits for its turn.
std::string AccountedJob::reason() const {
  const std::string why = record.state == "PENDING" ? reason_of(entry) : "None";
  return why == "Resources" || why == "Priority" ? "None" : why;
}

std::string AccountedJob::canceller() const {
  const JobResult& result = job().result();
  const bool is_by_user =
      result.reason() == JobResult::CANCELLED_BY_USER || result.reason() == JobResult::CLUSTER_DOWN;
  return is_by_user && record.ended != 0 ? result.user().substr(0, result.user().rfind('@')) : "";
}

std::string AccountedJob::failed_node() const {
  return job().result().reason() == JobResult::NODE_LOST ? job().result().name() : "";
}

ExitCode AccountedJob::derived_exit_code() const {
  ExitCode highest;
  for (const AccountingRecord& step : steps) {
    const auto [code, signal] = step.exit_code;
    if (step.step != "batch" && std::pair(code, signal) > std::pair(highest.code, highest.signal))
      highest = step.exit_code;
  }
  return highest;
}

std::string AccountedJob::path_of(Stream stream, bool expands_pattern) const {
  std::string pattern = metadata().output();
  if (stream == Stream::input)
    pattern = metadata().input().empty() ? "/dev/null" : metadata().input();
  if (stream == Stream::errors) pattern = metadata().errors() == pattern ? "" : metadata().errors();
  if (pattern.empty() || !job().is_batch()) return "";
  if (expands_pattern)
    pattern = spec::expand_pattern(pattern, controller::pattern_fields_of(job()));
  return std::filesystem::path(metadata().directory()) / pattern;
}

AccountedJob account_for(Entry entry, sched::Time now) {
  AccountedJob accounted{.record = record_of_job(entry, now)};
  accounted.steps = records_of_steps(entry, accounted.record, now);
  accounted.entry = std::move(entry);
  const AccountingRecord& record = accounted.record;
  const std::int64_t left_queue = record.started != 0 ? record.started : record.ended;
  const std::int64_t until = left_queue != 0 ? left_queue : client::store_time(now);
  if (record.eligible != 0 && record.eligible < until)
    accounted.planned = std::chrono::floor<std::chrono::seconds>(Duration(until - record.eligible));
  return accounted;
}

void fold_array_tasks(std::vector<AccountedJob>& jobs, const std::vector<std::string>& kept_apart) {
  const std::set<std::string> apart(kept_apart.begin(), kept_apart.end());
  // Maps an array, a state and a time of ending to the position of their record.
  std::map<std::tuple<std::uint32_t, std::string, std::int64_t>, std::size_t> ranges;
  std::vector<AccountedJob> folded;
  for (AccountedJob& each : jobs) {
    const proto::Job& job = each.job();
    const bool is_apart = job.restarts() > 0 || apart.contains(each.record.id);
    if (!job.has_task() || !job.nodes().empty() || (is_apart && client::task_count(job) == 1)) {
      folded.push_back(std::move(each));
      continue;
    }
    client::TaskIndexes indexes = std::exchange(each.indexes, {});
    if (indexes.empty()) indexes.add(client::indexes_of(job));
    const auto [range, is_new] =
        ranges.try_emplace({job.task().first_job(), each.record.state, job.ended()}, folded.size());
    if (is_new) folded.push_back(std::move(each));
    for (const client::IndexRange& more : indexes.ranges()) folded[range->second].indexes.add(more);
  }
  for (const auto& [key, position] : ranges) {
    AccountedJob& range = folded[position];
    const proto::Job::ArrayTask& task = range.job().task();
    range.record.id = fmt::format("{}_[{}]", task.first_job(),
                                  format_task_indexes(range.indexes, task.throttle()));
  }
  jobs = std::move(folded);
}

}  // namespace ramify::cmd::slurm
