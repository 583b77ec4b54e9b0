#include "launcher/controller/job_manager.h"

#include <algorithm>

#include "launcher/controller/job_start.h"

namespace ramify::controller {
namespace {

// Tasks that share a record have each waited for a task of their own.
JobResult broken_result(const proto::Job& job, Dependency broken) {
  std::string name = broken.name();
  if (broken.id_stride() > 0 && client::task_count(job) > 1) {
    broken.set_name(name.substr(0, name.find('_')));
    name = fmt::format("{}_[{}]", broken.name(),
                       client::TaskIndexes(client::indexes_of(job)).to_string());
  }
  return make_result(JobResult::DEPENDENCY_BROKEN,
                     {.name = name, .detail = format_dependency(broken)});
}

// The configuration may have changed since the job started.
std::map<int, NodeAllocation> take_removed_nodes(proto::Job& job, const Inventory& inventory) {
  std::map<int, NodeAllocation> removed;
  for (int i = job.nodes_size() - 1; i >= 0; --i) {
    if (inventory.find(job.nodes(i).name())) continue;
    removed[i] = job.nodes(i);
    job.mutable_nodes()->DeleteSubrange(i, 1);
  }
  return removed;
}

}  // namespace

JobManager::JobManager(const Inventory& inventory, const Records& saved, std::uint32_t next_id,
                       Time now, Actions actions)
    : context_{inventory, now},
      actions_{.command = [](const auto&...) {}, .on_change = [](const Job&) {}},
      reservations_(inventory, saved),
      node_table_(inventory, saved.nodes),
      queue_(context_, reservations_, next_id) {
  queue_.dependencies().add_failures(saved.failed_jobs);
  for (proto::Job record : saved.jobs) {
    auto removed = take_removed_nodes(record, inventory);
    Job& job = queue_.add(std::move(record));
    job.run.removed_nodes = std::move(removed);
    node_table_.occupy(job);
  }
  for (const auto& [id, step] : saved.running_steps) {
    if (queue_.running().contains(id)) queue_.at(id).restore_step(step);
  }
  for (const JobId id : std::set(queue_.running())) restore(queue_.at(id));
  actions_ = std::move(actions);
}

void JobManager::restore(Job& job) {
  if (const auto& removed = job.run.removed_nodes; !removed.empty()) {
    job.run.lost_a_node = true;  // A retry must wait until that node has ended this run.
    end(job.id(),
        make_result(JobResult::NODE_LOST, {.name = removed.rbegin()->second.name(),
                                           .detail = "it is no longer in the configuration"}));
  }
  for (const NodeId node : std::set(job.run.busy_nodes)) {
    if (node_table_[node].state == NodeState::down) lose_node(job, node);
  }
  if (job.is(proto::Job::ENDING) && job.run.busy_nodes.empty()) finalize(job);
}

void JobManager::enqueue(Jobs jobs) {
  for (proto::Job& job : jobs) queue_.add(std::move(job));
}

void JobManager::keep_apart(JobId task) {
  if (queue_.record_with(task)) queue_.split_off(task).stays_apart = true;
}

void JobManager::transition(Job& job, const Job::Event& event) {
  queue_.modify(job, [&] { job.transition(event); });
  if (job.record().state() >= proto::Job::ENDING) actions_.on_change(job);
}

sched::SchedulerInput JobManager::input() const {
  sched::SchedulerInput input{inventory(), now(), node_table_.unavailable(), reservations_.all()};
  input.free_cores = [this](NodeId node) { return node_table_.pool().free_cores(node); };
  queue_.describe(input);
  return input;
}

Time JobManager::process_timers(bool may_start) {
  awaited_offers_.clear();
  if (!may_start) withdraw_offers(queue_.offered());
  end_overdue();
  review_queue();
  if (now() >= next_boundary_) needs_pass_ = true;
  while (may_start && !node_table_.awaits_any() && std::exchange(needs_pass_, false)) {
    run_pass();
    review_queue();
  }
  last_starts_.clear();
  next_boundary_ = reservations_.next_boundary(now());
  return std::min(next_boundary_, queue_.next_due());
}

void JobManager::review_queue() {
  while (const Job* job = queue_.review()) {
    const proto::Job& record = job->record();
    end(job->id(), broken_result(record, *queue_.dependencies().find_broken(record)));
  }
  needs_pass_ |= queue_.take_has_new_ready();
}

// Until its nodes have reported, a job that seems overdue may in fact have ended in time.
void JobManager::end_overdue() {
  for (const JobId id : queue_.overdue()) {
    Job& job = queue_.at(id);
    if (!job.is_ready()) continue;
    if (warning_time(job.record()) <= now()) {
      signal(id, job.record().warning());
      queue_.modify(job, [&] { job.mark_warned(); });
    }
    if (load_time(job.record().deadline()) <= now()) end(id, timeout_result(job.record()));
  }
  for (const sched::Reservation& each : std::vector(reservations_.all())) {
    if (each.end <= now())
      std::ignore = unreserve(make_result(JobResult::RESERVATION_MISSED, {.name = each.name}));
  }
}

void JobManager::end(JobId id, const JobResult& result) {
  Job& job = queue_.at(id);
  if (job.record().state() >= proto::Job::ENDING) return;
  withdraw_offer(job);
  transition(job, Job::End{result});
  for (const NodeId node : job.run.busy_nodes) send_end(node, id, job.record().restarts());
  if (job.run.busy_nodes.empty()) finalize(job);
}

void JobManager::release_node(Job& job, NodeId node) {
  if (job.run.busy_nodes.erase(node) > 0 && job.run.busy_nodes.empty() &&
      job.is(proto::Job::ENDING))
    finalize(job);
}

void JobManager::finalize(Job& job) {
  node_table_.release(job);
  if (job.record().result().is_uncertain() && !job.run.placement.empty()) {
    const NodeId first = job.run.placement.front().node;
    if (node_table_[first].state != NodeState::up)
      *node_table_.edit(first).add_uncertain_runs() = job.ended_run();
  }
  for (const NodeAssignment& held : job.run.placement)
    forget_after_save(held.node, job.id(), job.record().restarts());
  transition(job, Job::NodesCleared{});
  needs_pass_ = true;
}

bool JobManager::may_postpone_save() const {
  const auto is_about_to_end = [this](JobId id) {
    const Job& job = *queue_.find(id);
    return job.is(proto::Job::RUNNING) && job.run.follows_short_job &&
           is_recent(load_time(job.record().started()));
  };
  return deferred_.empty() && queue_.offered().empty() && !context_.changed_jobs.empty() &&
         std::ranges::all_of(context_.changed_jobs, is_about_to_end);
}

Records JobManager::unsaved() const {
  Records records = context_.unsaved;
  records.jobs.reserve(context_.changed_jobs.size());
  records.nodes = node_table_.unsaved();
  records.reservations = reservations_.unsaved();
  for (const JobId id : context_.changed_jobs) records.jobs.push_back(queue_.find(id)->record());
  return records;
}

void JobManager::on_saved() {
  save_error_.clear();
  node_table_.mark_saved();
  reservations_.mark_saved();
  context_.unsaved = {};
  for (const JobId id : std::exchange(context_.changed_jobs, {})) {
    Job& job = queue_.at(id);
    if (job.has_unsaved_start()) {
      job.run.is_dispatched = true;
      for (int i = 0; i < job.record().nodes_size(); ++i) send_start(job, i);
    } else if (job.is(proto::Job::ENDED)) {
      queue_.forget(id);
    }
  }
  send_deferred(true);
}

// A job's time must not run while its start cannot be saved.
void JobManager::on_save_failed(const Error& error) {
  save_error_ = error.message;
  for (const JobId id : context_.changed_jobs) {
    Job& job = queue_.at(id);
    if (!job.has_unsaved_start()) continue;
    node_table_.release(job);
    transition(job, Job::UndoStart{});
    needs_pass_ = true;
  }
  send_deferred(false);
}

}  // namespace ramify::controller
