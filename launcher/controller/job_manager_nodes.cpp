// How a Cluster takes what its nodes tell it, and their loss.

#include "base/text.h"
#include "launcher/controller/job_manager.h"
#include "launcher/controller/job_start.h"

namespace ramify::controller {
namespace {

int index_of_node(const Job& job, NodeId node) {
  return static_cast<int>(std::ranges::find(job.placement, node, &sched::NodeAssignment::node) -
                          job.placement.begin());
}

}  // namespace

void JobManager::on_registration(NodeId node, const proto::NodeRegistration& registration) {
  NodeTable::Entry& entry = node_table_[node];
  if (entry.record.incarnation() != registration.incarnation())
    on_node_down(node, "its daemon was started anew");
  node_table_.mark_up(node, registration.incarnation());
  std::set<JobId> unreported = entry.jobs;
  for (const proto::NodeJobStatus& job_status : registration.jobs()) {
    const Job* job = queue_.find(JobId{job_status.job()});
    if (job && job->record.restarts() == job_status.restarts()) unreported.erase(job->id());
    on_job_status(node, job_status);
  }
  // The same daemon forgets nothing untold, so the order to start these never reached it.
  for (const JobId id : unreported) {
    const Job& job = *queue_.find(id);
    if (job.is(proto::Job::RUNNING) && job.is_dispatched) send_start(job, index_of_node(job, node));
  }
  for (const JobId id : entry.jobs) {
    const Job& job = *queue_.find(id);
    if (job.is(proto::Job::ENDING)) send_end(node, id, job.record.restarts());
    // It may have missed a change of the time limit.
    if (job.is(proto::Job::RUNNING) && job.is_dispatched) send_deadline(node, job);
  }
  needs_pass_ = true;
}

void JobManager::on_job_status(NodeId node, const proto::NodeJobStatus& job_status) {
  Job* job = queue_.find(JobId{job_status.job()});
  if (!job || job->record.restarts() != job_status.restarts() || !job->busy_nodes.contains(node)) {
    on_stale_status(node, job_status);
    return;
  }
  log_node_events(*job, node, job_status);
  if (job_status.has_result() && job_status.result().kind() != proto::JobResult::TIMEOUT) {
    end(*job, job_status.result());
  } else if (job_status.has_result() &&
             (!job->record.is_batch() || index_of_node(*job, node) == 0)) {
    // With no controller, only the script's own node knows whether it ended in time.
    end(*job, timeout_result(job->record));
  }
  if (job->unconfirmed_nodes.erase(node) > 0 && job->unconfirmed_nodes.empty())
    actions_.on_change(*job);
  if (job_status.clean()) release_node(*job, node);
}

// Of a job that is no longer counted on that node.
void JobManager::on_stale_status(NodeId node, const proto::NodeJobStatus& job_status) {
  const JobId id{job_status.job()};
  if (!job_status.clean()) {
    if (node_table_[node].stale_jobs.insert(id).second) send_end(node, id, job_status.restarts());
    return;
  }
  if (node_table_[node].stale_jobs.erase(id) > 0) {
    for (const proto::JobEvent& event : job_status.events()) {
      if (event.drains_node()) node_table_.drain(node, event.text());
    }
    needs_pass_ = true;
  }
  if (const Job* job = queue_.find(id); !job) {
    send_forget(node, id, job_status.restarts());
  } else if (job_status.restarts() < job->record.restarts()) {
    to_forget_.emplace_back(node, id, job_status.restarts());
    mark_dirty(*job);
  }
}

void JobManager::log_node_events(Job& job, NodeId node, const proto::NodeJobStatus& job_status) {
  if (job_status.events().empty()) return;
  proto::NodeAllocation& part = *job.record.mutable_nodes(index_of_node(job, node));
  for (auto i = static_cast<int>(part.events_logged()); i < job_status.events_size(); ++i) {
    const proto::JobEvent& event = job_status.events(i);
    log_event(
        job, event.step(),
        event.drains_node() ? fmt::format("on {}: {}", part.name(), event.text()) : event.text());
    if (event.drains_node())
      node_table_.drain(node,
                        fmt::format("in job {}, {}", client::label_of(job.record), event.text()));
    part.set_events_logged(i + 1);
  }
}

void JobManager::on_node_down(NodeId node, const std::string& why) {
  node_table_.mark_down(node, why);
  for (const JobId id : std::set(node_table_[node].jobs)) {
    Job& job = *queue_.find(id);
    end(job, client::node_failure(inventory_[node].name, why));
    release_node(job, node);
  }
  needs_pass_ = true;
}

}  // namespace ramify::controller
