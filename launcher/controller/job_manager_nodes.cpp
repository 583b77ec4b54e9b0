// The part of JobManager that handles reports from node daemons, and sends them commands.

#include <algorithm>

#include "launcher/controller/job_manager.h"
#include "launcher/controller/job_start.h"

namespace ramify::controller {
namespace {

// Returns 0 if the job has no deadline.
std::uint64_t milliseconds_left(const proto::Job& job, Time now) {
  return job.deadline() == 0 ? 0 : std::max(load_time(job.deadline()) - now, Duration(1)).count();
}

std::uint64_t max_silence_ms(const Job& job, const Inventory& inventory) {
  return job.would_be_requeued() ? Duration(inventory.settings().slurmd_timeout).count() : 0;
}

}  // namespace

void JobManager::on_registration(NodeId node, const proto::NodeRegistration& registration) {
  const NodeTable::Entry& entry = node_table_[node];
  if (entry.record.incarnation() != registration.incarnation())
    on_node_down(node, "its daemon was started anew");
  withdraw_offers(entry.jobs);           // They may have been lost with the last connection.
  node_table_[node].stale_jobs.clear();  // It lists them again, and may have missed their ends.
  last_starts_.erase(node);
  node_table_.mark_up(node, registration.incarnation());
  node_table_[node].max_jobs = registration.max_jobs();
  review_uncertain_runs(node, registration);
  std::set<std::pair<JobId, std::uint32_t>> listed;
  for (const proto::NodeJobStatus& report : registration.jobs())
    listed.emplace(JobId{report.job()}, report.restarts());
  for (const JobId id : std::set(entry.jobs)) {
    Job& job = queue_.at(id);
    resume_job(job, node, listed.contains({id, job.record().restarts()}));
  }
  for (const proto::NodeJobStatus& report : registration.jobs()) on_job_status(node, report);
  needs_pass_ = true;
}

void JobManager::set_software(NodeId node, NodeTable::Software software) {
  needs_pass_ |= software != node_table_[node].software;
  if (!software.reason.empty() && software.reason != node_table_[node].software.reason)
    node_table_.edit(node).set_reason_time(store_time(now()));
  node_table_[node].software = std::move(software);
}

// Repeats the commands that a node may have missed. A daemon keeps each job until it is told to
// forget it, so if it does not list one, the start was lost.
void JobManager::resume_job(Job& job, NodeId node, bool is_listed) {
  if (is_listed) job.run.busy_nodes.insert(node);  // The node may have been given up.
  if (job.is(proto::Job::RUNNING)) {
    if (!is_listed) send_start(job, job.index_of(node));
    send_deadline(node, job);
    return;
  }
  if (is_listed) return send_end(node, job.id(), job.record().restarts());
  // If it were told of the end, it would list the job, and the next controller would infer a start.
  if (job.record().is_starting() && is_first_daemon(job, node)) on_start_lost(job);
  release_node(job, node);
}

void JobManager::on_job_status(NodeId node, const proto::NodeJobStatus& report) {
  save_ended_steps(node, report);
  const JobId id{report.job()};
  const Job* known = queue_.find(id);
  const bool is_current_run =
      known && known->record().restarts() == report.restarts() && known->run.is_dispatched;
  if (!is_current_run || !known->run.busy_nodes.contains(node)) {
    on_stale_status(node, report);
    return;
  }
  Job& job = queue_.at(id);
  if (job.record().is_starting() && is_first_daemon(job, node)) job.confirm_start(true);
  take_usage(job, node, report);
  take_completions(job, report);
  const int count = report.events_size();
  for (int i = count > 0 ? job.take_node_events(node, count) : 0; i < count; ++i) {
    const proto::JobEvent& event = report.events(i);
    const std::string place = event.drains_node() ? "on " + inventory()[node].name + ": " : "";
    job.log(event.step(), place + event.text());
    if (event.drains_node())
      node_table_.drain(node, fmt::format("in job {}, {}", label_of(job.record()), event.text()));
  }
  // A node that was cut off may have ended its part before the controller gave it up.
  if (report.result().reason() == JobResult::NODE_LOST && job.can_go_on_without(node)) {
    go_on_without(job, node, report.result().detail());
    return on_stale_status(node, report);
  }
  if (report.has_result() && report.result().kind() != JobResult::TIMEOUT) {
    end(id, report.result());
  } else if (report.has_result() && (!job.record().is_batch() || job.index_of(node) == 0)) {
    // While there was no controller, only the script's own node knew whether it ended in time.
    end(id, timeout_result(job.record()));
  }
  // This follows the end, since the node may repeat a result that an earlier controller presumed.
  if (report.has_result() && job.has_script_on(node) && is_first_daemon(job, node))
    take_script_result(job, report.result());
  if (job.run.unconfirmed_nodes.erase(node) > 0 && job.is_ready()) actions_.on_change(job);
  if (!report.clean()) return;
  last_starts_[node] = load_time(job.record().started());
  release_node(job, node);
}

// The report is of a run that the controller no longer counts on that node.
void JobManager::on_stale_status(NodeId node, const proto::NodeJobStatus& report) {
  const JobId id{report.job()};
  if (!report.clean()) {
    if (node_table_[node].stale_jobs.insert(id).second) send_end(node, id, report.restarts());
    return;
  }
  if (node_table_[node].stale_jobs.erase(id) > 0) {
    for (const proto::JobEvent& event : report.events()) {
      if (event.drains_node()) node_table_.drain(node, event.text());
    }
    needs_pass_ = true;
  }
  // A node can have run a pending job only if the database is an older copy.
  if (const Job* job = queue_.find(id);
      !job || job->is(proto::Job::ENDED) || job->is(proto::Job::PENDING) ||
      report.restarts() < job->record().restarts() || job->has_dropped(inventory()[node].name))
    forget_after_save(node, id, report.restarts());
  settle_uncertain_run(node, report);
}

void JobManager::send_start(const Job& job, int node_index) const {
  const NodeId node = job.run.placement[node_index].node;
  proto::NodeCommand command;
  command.set_restarts(job.record().restarts());
  proto::JobStart& start = *command.mutable_start();
  start.set_job(job.record().id());
  start.set_label(label_of(job.record()));
  *start.mutable_resources() = job.record().nodes(node_index).resources();
  start.set_time_left_ms(milliseconds_left(job.record(), now()));
  start.set_elapsed_ms(std::max(now() - load_time(job.record().started()), Duration()).count());
  start.set_max_silence_ms(max_silence_ms(job, inventory()));
  if (!job.record().is_batch() || node_index > 0) return actions_.command(node, std::move(command));
  actions_.start_script(node, std::move(command), job.record());
}

void JobManager::send_deadline(NodeId node, const Job& job) const {
  proto::NodeCommand command;
  command.mutable_deadline()->set_job(job.record().id());
  command.mutable_deadline()->set_suspended(job.record().suspended());
  command.mutable_deadline()->set_time_left_ms(milliseconds_left(job.record(), now()));
  command.mutable_deadline()->set_max_silence_ms(max_silence_ms(job, inventory()));
  actions_.command(node, command);
}

void JobManager::send_end(NodeId node, JobId id, std::uint32_t run) const {
  const Job* job = queue_.find(id);
  proto::NodeCommand command;
  command.set_restarts(run);
  command.mutable_end()->set_job(number(id));
  *command.mutable_end()->mutable_result() =
      job && job->record().restarts() == run && job->record().has_result()
          ? job->record().result()
          : make_result(JobResult::NODE_LOST, {.name = inventory()[node].name,
                                               .detail = "it was cut off from the controller"});
  actions_.command(node, command);
}

void JobManager::forget_after_save(NodeId node, JobId id, std::uint32_t run) {
  proto::NodeCommand& command = deferred_.emplace_back(node, proto::NodeCommand()).second;
  command.set_restarts(run);
  command.set_forget(number(id));
}

// A signal is sent even if the disk is full, but waits for a daemon that has yet to reconnect.
void JobManager::send_deferred(bool is_saved) {
  for (auto& [node, command] : std::exchange(deferred_, {})) {
    const NodeState state = node_table_[node].state;
    if (command.has_signal() ? state == NodeState::up || state == NodeState::down : is_saved) {
      actions_.command(node, command);
    } else {
      deferred_.emplace_back(node, std::move(command));
    }
  }
}

}  // namespace ramify::controller
