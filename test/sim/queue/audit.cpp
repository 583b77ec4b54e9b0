#include "test/sim/queue/audit.h"

#include <algorithm>

#include "test/sim/queue/cluster.h"
#include "test/sim/queue/trace.h"

namespace ramify::sim::queue {

using controller::has_ended;
using controller::JobId;
using proto::JobResult;

Audit::Audit(World& world, Truth& truth, controller::Database& database)
    : world_(world), truth_(truth), database_(database) {
  for (proto::Job& record : database.jobs(1, UINT32_MAX)) {
    truth.identify(record.token(), record.has_task() ? record.task().first_job() : record.id());
    for (std::uint32_t offset = 0; offset < client::task_count(record); ++offset)
      jobs_.push_back(record.has_task() ? client::tasks_of(record, offset) : record);
  }
}

controller::Jobs Audit::ended_runs_of(const proto::Job& job) {
  auto runs = job.restarts() > 0 ? database_.earlier_runs_of(JobId{job.id()}) : controller::Jobs();
  if (has_ended(job)) runs.push_back(job);
  return runs;
}

RunFacts* Audit::facts_of(const proto::Job& record) {
  auto& runs = truth_.jobs.at(record.id()).runs;
  const auto run = runs.find(record.restarts());
  return run == runs.end() ? nullptr : &run->second;
}

void Audit::check_endings() {
  for (const proto::Job& job : jobs_) {
    for (const proto::Job& record : ended_runs_of(job)) {
      RunFacts* run = facts_of(record);
      if (!is_true(record, run)) {
        throw Violation(fmt::format("it is not true that run {} of job {} {}", record.restarts(),
                                    job.id(), describe(record.result())));
      }
      if (run && record.result().is_uncertain()) run->was_uncertain = true;
    }
  }
}

// A job that its user has cancelled counts as cancelled, even if its script ended meanwhile. A
// script that fails while another of its nodes is lost counts as having lost that node.
bool Audit::is_true(const proto::Job& record, const RunFacts* run) const {
  const JobResult& result = record.result();
  const JobFacts& job = truth_.jobs.at(record.id());
  const SubmissionFacts& submission = *job.submission;
  const Nanos ended = simulated_time(record.ended());
  switch (result.reason()) {
    case JobResult::CANCELLED_BY_USER: return job.was_cancelled;
    case JobResult::DEPENDENCY_BROKEN: return !run && truth_.may_be_ruled_out(record.id());
    case JobResult::CLIENT_LOST:
      return submission.has_left || submission.silences.reached(client_timeout, 0s, ended);
    default:
      if (!run) return false;
  }
  if (result.is_uncertain()) return truth_.was_lost(*run->daemons.front(), *run, ended);
  switch (result.reason()) {
    case JobResult::REQUEUED: return job.requeues > 0;
    case JobResult::NEVER_STARTED: return !run->has_started && truth_.lost_a_node(*run, ended);
    case JobResult::TIME_LIMIT:
      return !run->exit_status &&
             std::max(ended, run->script_ended) - run->dispatched >= job.shortest_limit;
    case JobResult::NODE_LOST:
      if (submission.outlives_nodes) {
        const auto is_lost = [&](auto* daemon) { return truth_.was_lost(*daemon, *run, ended); };
        if (!submission.is_batch) return std::ranges::all_of(run->daemons, is_lost);
        return run->has_started && run->exit_status != 0 && is_lost(run->daemons.front());
      }
      return (run->has_started || !submission.is_batch) && run->exit_status != 0 &&
             truth_.lost_a_node(*run, ended, run->exit_status ? 1 : 0);
    default:
      return (submission.is_batch ? run->exit_status : submission.exit_status) == result.status() &&
             result.kind() == (result.status() == 0 ? JobResult::COMPLETED : JobResult::FAILED);
  }
}

void Audit::check_at_rest() {
  check_endings();
  require(database_.load().running_steps.empty(), "all jobs have ended, but a step has not");
  for (const auto& [id, job] : truth_.jobs) {
    const auto record = std::ranges::find(jobs_, id, &proto::Job::id);
    require(record != jobs_.end(), "job {} is lost", id);
    const JobResult::Reason reason = record->result().reason();
    require(job.runs.size() >= job.min_runs || reason == JobResult::DEPENDENCY_BROKEN,
            "job {} was requeued, but did not run again", id);
    require(!job.must_requeue || job.was_cancelled || reason != JobResult::NODE_LOST ||
                job.runs.size() > world_.max_batch_requeue,
            "job {} has --requeue, but did not run again", id);
    check_runs(*record);
  }
}

void Audit::check_runs(const proto::Job& job) {
  const controller::Jobs records = ended_runs_of(job);
  for (const proto::Job& record : records) {
    count(record);
    if (const RunFacts* run = facts_of(record);
        run && record.outlives_nodes() && record.result().reason() == JobResult::SUCCEEDED &&
        truth_.lost_a_node(*run, simulated_time(record.ended())))
      world_.count("endings: completed without a lost node");
    if (!record.result().is_uncertain()) continue;
    const DaemonFacts& daemon = *facts_of(record)->daemons.front();
    require(daemon.gone_at != Nanos::max() || daemon.silences.is_silent(),
            "run {} of job {} stays uncertain, though its daemon has returned", record.restarts(),
            job.id());
  }
  int starts = 0;
  for (const auto& [number, run] : truth_.jobs.at(job.id()).runs) {
    if (!run.has_started_as(job)) continue;
    ++starts;
    require(std::ranges::count(records, number, &proto::Job::restarts) == 1,
            "run {} of job {} is not recorded once", number, job.id());
  }
  const auto says_started = [](const controller::LogEntry& line) {
    return line.step.empty() && line.text.starts_with("started");
  };
  require(std::ranges::count_if(database_.events_of(JobId{job.id()}), says_started) <= starts,
          "the log of job {} tells of a start that never was", job.id());
}

void Audit::count(const proto::Job& record) {
  const JobResult& result = record.result();
  if (result.is_uncertain()) return world_.count("endings: uncertain");
  if (const RunFacts* run = facts_of(record); run && run->was_uncertain)
    world_.count("endings: certain after a node's return");
  if (result.kind() == JobResult::FAILED) world_.count("endings: failed");
  switch (result.reason()) {
    case JobResult::SUCCEEDED: return world_.count("endings: completed");
    case JobResult::CANCELLED_BY_USER: return world_.count("endings: cancelled");
    case JobResult::DEPENDENCY_BROKEN: return world_.count("endings: ruled out by a dependency");
    case JobResult::TIME_LIMIT: return world_.count("endings: time limit");
    case JobResult::NODE_LOST: return world_.count("endings: lost node");
    case JobResult::CLIENT_LOST: return world_.count("endings: lost client");
    default: return;
  }
}

void Audit::print_log() {
  for (const proto::Job& job : jobs_) {
    fmt::print("The log of job {}, which is {}:\n", job.id(), client::state_of(job));
    for (const controller::LogEntry& line : database_.events_of(JobId{job.id()})) {
      fmt::print("{:8.3f} {:10} {}\n", simulated_time(client::store_time(line.time)) / 1.0s,
                 line.step, line.text);
    }
  }
}

}  // namespace ramify::sim::queue
