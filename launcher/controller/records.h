#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/range_set.h"
#include "launcher/client/job_record.h"
#include "launcher/client/job_result.h"

// The records that the controller exchanges with its database, and names that all its files use.
namespace ramify::controller {

using client::format_result;
using client::label_of;
using client::load_time;
using client::make_result;
using client::state_of;
using client::store_time;
using proto::Dependency;
using proto::JobResult;
using proto::JobSelection;
using proto::JobStep;
using proto::NodeAllocation;
using proto::RpcRequest;
using proto::RpcResponse;
using sched::Inventory;
using sched::JobId;
using sched::never;
using sched::NodeAssignment;
using sched::NodeId;
using sched::NodeSet;
using sched::ResolvedRequest;
using sched::Time;
using Jobs = std::vector<proto::Job>;

// A line of 'ramify log'.
struct LogEntry {
  JobId job;
  Time time;
  std::string step;  // "batch", "extern" or a number. Empty for the job itself.
  std::string text;
  std::uint32_t tasks = 1;  // It concerns so many tasks of an array, from `job` on.
};

struct EndedStep {
  JobId job;
  std::uint32_t run;  // Each run numbers its steps from 0.
  JobStep step;
};

// The contents of one transaction, or what a new controller starts from.
struct Records {
  Jobs jobs;
  // The runs after which a job was requeued, each as an ENDED job. One whose result has no requeue
  // has turned out to be the job's last run after all, and is deleted.
  Jobs ended_runs;
  std::vector<LogEntry> events;
  // To be saved, the steps that have started or grown. When loaded, all that are running.
  std::vector<std::pair<JobId, JobStep>> running_steps;
  std::vector<EndedStep> ended_steps;
  std::vector<proto::StepReport> step_reports;
  std::vector<proto::NodeRecord> nodes;
  std::optional<std::vector<proto::Reservation>> reservations;  // All of them, if any changed.
  RangeSet<JobId> failed_jobs;  // Only loaded: the failures among those that `jobs` depend on.

  bool empty() const {
    return jobs.empty() && ended_runs.empty() && events.empty() && nodes.empty() && !reservations &&
           step_reports.empty() && running_steps.empty();
  }
};

// The ids of the job, or of the tasks that the record stands for. Those of components are left out.
inline Range ids_of(const proto::Job& job) {
  return {job.id(), job.id() + client::task_count(job)};
}
// The ids that were given out with the job's: those of its array, or of its components.
inline Range submission_ids_of(const proto::Job& job) {
  return job.has_task() ? Range{job.task().first_job(), job.task().end_job()}
                        : Range{job.id(), client::id_after(job)};
}
// The record of those of its tasks that are among `ids`. There must be one.
inline proto::Job narrowed_to(const proto::Job& job, Range ids) {
  const std::uint32_t first = std::max(ids.first, job.id());
  return client::tasks_of(job, first - job.id(), std::min(ids.end, ids_of(job).end) - first);
}

inline bool is_pending(const proto::Job& job) { return job.state() == proto::Job::PENDING; }
inline bool has_ended(const proto::Job& job) { return job.state() == proto::Job::ENDED; }
inline bool has_failed(const proto::Job& job) {
  return has_ended(job) && job.result().kind() != JobResult::COMPLETED;
}

}  // namespace ramify::controller
