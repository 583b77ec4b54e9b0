// The part of JobManager that deals with silent and lost nodes, and with what they say on
// returning.
//
// Only the node of a job's script knows how the script ended. A result that is decided without that
// node is marked as uncertain, and is corrected if the same daemon returns.

#include <algorithm>

#include "launcher/client/job_usage.h"
#include "launcher/controller/job_manager.h"
#include "launcher/controller/job_start.h"

namespace ramify::controller {
namespace {

// The controller decides these results by itself, perhaps after the script has ended.
bool is_presumed(const JobResult& result) {
  return result.reason() == JobResult::NODE_LOST || result.kind() == JobResult::TIMEOUT;
}

// Whether the report of the script's node replaces the run's presumed result. A script that failed
// while another node was lost is still taken to have failed because of the loss.
bool knows_better(const proto::Job& run, const JobResult& report) {
  const JobResult& presumed = run.result();
  if (report.kind() == JobResult::COMPLETED || report.reason() == JobResult::NEVER_STARTED)
    return true;
  if (report.kind() == JobResult::NODE_FAIL || report.kind() == presumed.kind()) return false;
  return presumed.kind() == JobResult::TIMEOUT || presumed.name() == run.nodes(0).name();
}

JobResult never_started(const JobResult& loss) {
  return make_result(JobResult::NEVER_STARTED, {.name = loss.name(), .detail = loss.detail()});
}

bool is_run_of(const proto::Job& run, const proto::NodeJobStatus& report) {
  return run.id() == report.job() && run.restarts() == report.restarts();
}

}  // namespace

void JobManager::on_not_responding(NodeId node, const std::string& reason) {
  node_table_.mark_not_responding(node, reason, now());
  withdraw_offers(node_table_[node].jobs);
  for (const JobId id : node_table_[node].jobs) {
    Job& job = queue_.at(id);
    if (!job.run.busy_nodes.contains(node)) continue;
    const bool was_whole = job.run.unconfirmed_nodes.empty();
    job.run.unconfirmed_nodes.insert(node);
    if (was_whole && job.is(proto::Job::RUNNING)) actions_.on_change(job);
  }
  needs_pass_ = true;
}

std::optional<std::string> JobManager::describe_silence(const Job& job) const {
  NodeSet silent = inventory().none();
  for (const NodeId node : job.run.unconfirmed_nodes) {
    if (node_table_[node].state == NodeState::not_responding) silent.insert(node);
  }
  if (silent.empty()) return std::nullopt;
  return fmt::format("no answer comes from {}, and job {} {} if that lasts {}",
                     inventory().fold(silent), label_of(job.record()),
                     job.record().outlives_nodes() ? "loses it" : "is given up",
                     format_duration(inventory().settings().slurmd_timeout));
}

void JobManager::on_node_down(NodeId node, const std::string& reason) {
  node_table_.mark_down(node, reason, now());
  withdraw_offers(node_table_[node].jobs);
  for (const JobId id : std::set(node_table_[node].jobs)) lose_node(queue_.at(id), node);
  needs_pass_ = true;
}

// The daemon ignores any start that it has not reported by now, and ends its other jobs.
void JobManager::on_node_shutdown(NodeId node, const std::string& reason) {
  withdraw_offers(node_table_[node].jobs);
  for (const JobId id : std::set(node_table_[node].jobs)) {
    Job& job = queue_.at(id);
    if (!job.has_script_on(node) || !is_first_daemon(job, node)) continue;
    job.run.has_script_result = true;
    if (!job.record().is_starting()) continue;
    end(id,
        make_result(JobResult::NEVER_STARTED, {.name = inventory()[node].name, .detail = reason}));
    on_start_lost(job);  // It may have been ending already.
  }
  on_node_down(node, reason);
}

void JobManager::lose_node(Job& job, NodeId node) {
  // Only the time limit clears a node of a running job. The node's next daemon must not start it.
  if (!job.run.busy_nodes.contains(node)) return end(job.id(), timeout_result(job.record()));
  if (job.can_go_on_without(node)) return go_on_without(job, node, node_table_[node].reason);
  job.run.lost_a_node = true;
  save_running_steps(job, node);
  const bool has_script = job.has_script_on(node);
  JobResult loss = make_result(
      JobResult::NODE_LOST, {.name = inventory()[node].name, .detail = node_table_[node].reason});
  loss.set_is_uncertain(has_script && !job.run.has_script_result);
  if (JobResult result = job.record().result(); job.is(proto::Job::RUNNING)) {
    end(job.id(), loss);
  } else if (result.kind() == JobResult::FAILED && !has_script && !job.record().outlives_nodes()) {
    change_result(job, loss);  // Its steps have noticed the loss sooner than the controller.
  } else if (loss.is_uncertain() && is_presumed(result)) {
    result.set_is_uncertain(true);
    change_result(job, result);
  }
  release_node(job, node);
}

// The steps are not told, since their launchers find the loss themselves. If the node returns, what
// it has of the job is stale, and is ended like a job that was given up.
void JobManager::go_on_without(Job& job, NodeId node, const std::string& reason) {
  save_running_steps(job, node);
  node_table_.release(job);
  queue_.modify(job, [&] {
    job.drop_node(node, [this](NodeId first) { return node_table_[first].record.incarnation(); });
  });
  node_table_.occupy(job);
  // The node that is now the first may have reported the start already.
  if (job.record().is_starting() &&
      !job.run.unconfirmed_nodes.contains(job.run.placement.front().node))
    job.confirm_start(true);
  job.log("", fmt::format("lost node {}: {}. It goes on with {}", inventory()[node].name, reason,
                          client::hosts_of(job.nodes())));
  needs_pass_ = true;
  if (job.is_ready()) actions_.on_change(job);
}

// Release 0.1.0 did not record the daemon.
bool JobManager::is_first_daemon(const Job& job, NodeId node) const {
  const std::string& daemon = job.record().first_daemon();
  return job.index_of(node) == 0 &&
         (daemon.empty() || daemon == node_table_[node].record.incarnation());
}

void JobManager::change_result(Job& job, JobResult result) {
  *result.mutable_requeue() = job.record().result().requeue();
  job.log("", format_result(label_of(job.record()), result));
  transition(job, Job::ChangeResult{std::move(result)});
}

// A node reports the controller's result back, unless the script had ended before that arrived.
void JobManager::take_script_result(Job& job, const JobResult& result) {
  if (std::exchange(job.run.has_script_result, true) || !job.is(proto::Job::ENDING)) return;
  JobResult presumed = job.record().result();
  if (is_presumed(presumed) && knows_better(job.record(), result)) {
    change_result(job, result);
  } else if (presumed.is_uncertain()) {
    presumed.clear_is_uncertain();
    change_result(job, presumed);
  }
}

// The job is ending, and the daemon that was sent its start has never had it.
void JobManager::on_start_lost(Job& job) {
  job.confirm_start(false);
  job.run.has_script_result = true;
  if (job.record().is_batch() && job.record().result().reason() == JobResult::NODE_LOST)
    change_result(job, never_started(job.record().result()));
}

// A daemon keeps each job until the controller has saved its end, so it never had one that it
// lacks.
void JobManager::review_uncertain_runs(NodeId node, const proto::NodeRegistration& registration) {
  auto& kept = *node_table_.edit(node).mutable_uncertain_runs();
  for (proto::Job& run : std::exchange(kept, {})) {
    if (!run.first_daemon().empty() && run.first_daemon() != registration.incarnation()) continue;
    if (std::ranges::any_of(registration.jobs(), std::bind_front(is_run_of, std::cref(run)))) {
      run.clear_is_starting();
      *kept.Add() = std::move(run);
    } else if (run.is_starting()) {
      correct(run, never_started(run.result()));
    }
  }
}

void JobManager::settle_uncertain_run(NodeId node, const proto::NodeJobStatus& report) {
  const auto& runs = node_table_[node].record.uncertain_runs();
  const auto run = std::ranges::find_if(runs, [&](auto& each) { return is_run_of(each, report); });
  if (run == runs.end()) return;
  proto::Job ended = *run;
  client::set_usage(*ended.mutable_nodes(0), report);
  if (report.has_clean_after_ms())
    ended.set_ended(client::time_in_run(ended, report.clean_after_ms(), store_time(now())));
  correct(std::move(ended), report.result());
  node_table_.edit(node).mutable_uncertain_runs()->erase(run);
}

// Jobs that were cancelled because they depended on the run stay so.
void JobManager::correct(proto::Job run, JobResult truth) {
  const JobId id{run.id()};
  if (truth.kind() != run.result().kind() && !knows_better(run, truth)) truth = run.result();
  const bool was_requeued = run.result().has_requeue();
  const Job* next_run = queue_.find(id);
  const bool calls_off_requeue =
      truth.kind() == JobResult::COMPLETED && run.result().requeue().token().empty() && next_run &&
      next_run->is(proto::Job::PENDING) && next_run->record().restarts() == run.restarts() + 1;
  truth.clear_is_uncertain();
  truth.clear_requeue();
  if (was_requeued && !calls_off_requeue) *truth.mutable_requeue() = run.result().requeue();
  *run.mutable_result() = truth;
  context_.unsaved.events.push_back(
      {id, now(), "",
       fmt::format("{}, as {} reports now", format_result(label_of(run), truth),
                   run.nodes(0).name())});
  if (was_requeued) context_.unsaved.ended_runs.push_back(run);
  if (truth.has_requeue()) return;
  if (next_run) withdraw_offer(queue_.at(id));
  actions_.on_change(queue_.add_again(std::move(run)));
  needs_pass_ = true;
}

}  // namespace ramify::controller
