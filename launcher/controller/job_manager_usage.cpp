// The part of JobManager that takes what nodes say of their steps: what each has used, and the
// results that commands have left with a node while the controller was away.

#include <utility>

#include "launcher/controller/job_manager.h"

namespace ramify::controller {
namespace {

// A node leaves out what is the same for all of a job's reports.
proto::StepReport with_key(proto::StepReport step, const proto::NodeJobStatus& report,
                           const std::string& node) {
  step.set_job(report.job());
  step.set_restarts(report.restarts());
  step.set_node(node);
  return step;
}

}  // namespace

// These are stored whether or not the job is still in the queue.
void JobManager::save_ended_steps(NodeId node, const proto::NodeJobStatus& report) {
  if (report.ended_steps().empty() || report.job() >= queue_.next_id()) return;
  proto::NodeCommand& command = deferred_.emplace_back(node, proto::NodeCommand()).second;
  command.set_restarts(report.restarts());
  command.mutable_saved_reports()->set_job(report.job());
  for (const proto::StepReport& step : report.ended_steps()) {
    context_.unsaved.step_reports.push_back(with_key(step, report, inventory()[node].name));
    command.mutable_saved_reports()->add_serials(step.serial());
  }
}

void JobManager::take_usage(Job& job, NodeId node, const proto::NodeJobStatus& report) const {
  job.take_usage(node, report);
  job.run.step_reports.erase(node);
  for (const proto::StepReport& step : report.running_steps())
    job.run.step_reports[node].push_back(with_key(step, report, inventory()[node].name));
}

// The command may have gone before this arrives, and the job then counts as given up.
void JobManager::take_completions(Job& job, const proto::NodeJobStatus& report) {
  const std::size_t running = job.steps().size();
  for (const proto::StepReport& step : report.ended_steps()) {
    if (step.has_result()) job.end_step(step.token(), step.result());
  }
  if (job.steps().size() < running && job.is_ready()) actions_.on_change(job);
  if (report.result_is_clients() && job.record().result().reason() == JobResult::CLIENT_LOST)
    change_result(job, report.result());
}

// If the node returns, its final reports replace these.
void JobManager::save_running_steps(Job& job, NodeId node) {
  for (proto::StepReport& step : job.run.step_reports[node])
    context_.unsaved.step_reports.push_back(std::move(step));
  job.run.step_reports.erase(node);
}

}  // namespace ramify::controller
