#include "launcher/controller/job_manager.h"

#include "base/host_list.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/controller/job_start.h"
#include "launcher/controller/submission.h"
#include "sched/checker.h"
#include "sched/pass.h"

namespace ramify::controller {
namespace {

// Never at once, when the script has yet to set its trap.
Time warning_time(const proto::Job& job) {
  if (!job.has_warning() || job.was_warned() || job.deadline() == 0) return never;
  return std::max(client::load_time(job.deadline()) - Duration(job.warning_lead_ms()),
                  client::load_time(job.started()) + std::chrono::seconds(1));
}

void log_start(const Job& job, std::vector<client::LogEntry>& events) {
  const proto::Job& record = job.record;
  const Time time = client::load_time(record.started());
  events.push_back({job.id(), time, "", "started on " + client::hosts_of(record.nodes())});
  events.push_back({job.id(), time, "extern", "is open to adopted processes"});
  if (record.is_batch())
    events.push_back({job.id(), time, "batch", "started on " + record.nodes(0).name()});
}

}  // namespace

JobManager::JobManager(const sched::Inventory& inventory, const client::Records& saved,
                       std::uint32_t next_id, Time now, Actions actions)
    : inventory_(inventory),
      actions_(std::move(actions)),
      now_(now),
      queue_(inventory, next_id, actions_.archive),
      node_table_(inventory, saved.nodes),
      pool_(inventory) {
  for (const proto::Reservation& record :
       saved.reservations.value_or(std::vector<proto::Reservation>())) {
    sched::Reservation& reservation = reservations_.emplace_back(
        sched::Reservation{record.name(), inventory.none(), client::load_time(record.start()),
                           client::load_time(record.end())});
    for (const std::string& name :
         expand_hosts(record.hosts()).value_or(std::vector<std::string>())) {
      if (const auto node = inventory.find(name)) reservation.nodes.insert(*node);
    }
  }
  for (const proto::Job& record : saved.jobs) queue_.add(record, reservations_);
  for (const JobId id : std::set(queue_.running())) restore(*queue_.find(id));
}

// The file may have lost nodes since the job started.
void JobManager::restore(Job& job) {
  std::optional<proto::JobResult> failure;
  auto& parts = *job.record.mutable_nodes();
  for (auto part = parts.begin(); part != parts.end();) {
    const auto node = inventory_.find(part->name());
    if (!node) failure = client::node_failure(part->name(), "it is no longer in the configuration");
    part = node ? part + 1 : parts.erase(part);
  }
  occupy(job);
  job.is_dispatched = true;
  if (failure) end(job, *failure);
  for (const sched::NodeAssignment& share : sched::Placement(job.placement)) {
    if (job.is(proto::Job::PENDING)) break;  // It was being requeued.
    if (node_table_[share.node].state != NodeTable::NodeState::down) continue;
    end(job,
        client::node_failure(inventory_[share.node].name, node_table_[share.node].down_reason));
    release_node(job, share.node);
  }
  if (job.is(proto::Job::ENDING) && job.busy_nodes.empty()) finalize(job);
}

Result<std::vector<proto::Job>> JobManager::validate(const proto::Submission& submission) {
  return queue_.validate(submission, reservations_, now_);
}

void JobManager::enqueue(std::vector<proto::Job> jobs) {
  for (proto::Job& job : jobs) {
    if (Queue::broken_dependency(queue_.add(std::move(job), reservations_)))
      check_dependencies_ = true;
  }
  needs_pass_ = true;
}

StepScheduler& JobManager::steps_of(Job& job) {
  if (!job.steps) job.steps = std::make_unique<StepScheduler>(inventory_, job.record);
  return *job.steps;
}

void JobManager::log_event(const Job& job, std::string step, std::string text) {
  unsaved_events_.push_back({job.id(), now_, std::move(step), std::move(text)});
  mark_dirty(job);
}

void JobManager::archive_step(const Job& job, proto::JobStep step, const proto::JobResult& result) {
  step.set_ended(client::store_time(now_));
  *step.mutable_result() = result;
  unsaved_steps_.emplace_back(job.id(), std::move(step));
}

void JobManager::signal(const Job& job, const proto::JobSignal& signal) {
  if (!job.is(proto::Job::RUNNING)) return;
  if (signal.to_steps()) actions_.signal_steps(job, signal.number());
  if (!signal.to_script() || !job.record.is_batch()) return;
  log_event(job, "batch", "gets " + signal_name(signal.number()));
  proto::NodeCommand command;
  command.mutable_signal()->set_job(job.record.id());
  command.mutable_signal()->set_number(signal.number());
  actions_.command(job.placement.front().node, command);
}

sched::SchedulerInput JobManager::input(std::size_t max_array_tasks_listed) const {
  sched::SchedulerInput input{inventory_, now_, node_table_.unavailable(), reservations_};
  queue_.describe(input, max_array_tasks_listed);
  return input;
}

Time JobManager::process_timers(bool may_start) {
  end_overdue();
  if (std::exchange(check_dependencies_, false)) cancel_unsatisfiable();
  if (now_ >= next_boundary_) needs_pass_ = true;
  if (may_start && !node_table_.awaits_any() && std::exchange(needs_pass_, false) &&
      pool_.free_cpus() > 0) {
    // Once a task has neither started nor been planned, those after it change nothing.
    const sched::SchedulerInput before =
        input(pool_.free_cpus() + sched::default_backfill_depth + 1);
    const std::vector<sched::Decision> outcomes =
        sched::schedule(before, sched::PassMode::starts_only);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      Job& job = *queue_.find(before.queue[i].id);
      if (outcomes[i].reason == sched::Reason::none) {
        start(job, outcomes[i]);
      } else {
        job.plan = outcomes[i].start == never ? std::nullopt : std::optional(outcomes[i]);
      }
    }
  }

  next_boundary_ = queue_.next_begin_time(now_);
  for (const sched::Reservation& reservation : reservations_) {
    next_boundary_ =
        std::min(next_boundary_, reservation.start > now_ ? reservation.start : reservation.end);
  }
  Time due = check_dependencies_ ? now_ : next_boundary_;
  for (const JobId id : queue_.running()) {
    const Job& job = *queue_.find(id);
    if (job.is(proto::Job::RUNNING) && job.unconfirmed_nodes.empty())
      due = std::min({due, client::load_time(job.record.deadline()), warning_time(job.record)});
  }
  return due;
}

// Until its nodes have reported, a job that seems overdue may have ended well in good time.
void JobManager::end_overdue() {
  std::vector<Job*> overdue;
  for (const JobId id : queue_.running()) {
    Job* job = queue_.find(id);
    if (!job->unconfirmed_nodes.empty()) continue;
    if (warning_time(job->record) <= now_) {
      signal(*job, job->record.warning());
      job->record.set_was_warned(true);
      mark_dirty(*job);
    }
    if (client::load_time(job->record.deadline()) <= now_) overdue.push_back(job);
  }
  for (Job* job : overdue) end(*job, timeout_result(job->record));
  for (const sched::Reservation& reservation : std::vector(reservations_)) {
    if (reservation.end <= now_) std::ignore = unreserve(reservation.name, "is over");
  }
}

// A job depends only on older ones, so one walk follows a whole chain.
void JobManager::cancel_unsatisfiable() {
  for (auto& [id, job] : queue_.jobs()) {
    if (const proto::Dependency* broken = Queue::broken_dependency(job)) {
      end(job,
          client::cancellation(fmt::format("can never run: job {} ended in a way that rules out {}",
                                           broken->name(), format_dependency(*broken))));
    }
  }
}

// From the ledger and the roster, so that the checker does not have to trust the scheduler's view.
std::optional<sched::Resources> JobManager::free_resources(NodeId node, const Job& job,
                                                           Time end) const {
  const auto forbids = [&](const sched::Reservation& reservation) {
    const bool has_node = reservation.nodes.contains(node);
    if (reservation.name == job.record.request().reservation())
      return !has_node || now_ < reservation.start;
    return has_node && reservation.start < end && now_ < reservation.end;
  };
  if (!node_table_.unavailable_reason(node).empty() || std::ranges::any_of(reservations_, forbids))
    return std::nullopt;
  return pool_.free(node);
}

Status JobManager::allocate_nodes(Job& job, const sched::Decision& outcome) {
  const std::vector<proto::Job> components = client::components_of(job.record);
  sched::NodeSet taken = inventory_.none();
  for (std::uint32_t i = 0; i < components.size(); ++i) {
    const sched::Placement& placement =
        outcome.by_component.empty() ? outcome.placement : outcome.by_component[i];
    Status sound =
        sched::check_placement(inventory_, components[i].request(), placement, [&](NodeId node) {
          return taken.contains(node) ? std::nullopt : free_resources(node, job, outcome.end);
        });
    if (!sound) return sound;
    for (const auto& [node, ranks, resources] : placement) {
      taken.insert(node);
      proto::NodeAllocation& part = *job.record.add_nodes();
      part.set_name(inventory_[node].name);
      part.set_ranks(ranks);
      part.set_component(i);
      *part.mutable_resources() = pool_.choose(node, resources);
    }
  }
  return {};
}

void JobManager::start(Job& job, const sched::Decision& outcome) {
  if (const Status sound = allocate_nodes(job, outcome); !sound) {
    job.record.clear_nodes();
    end(job, client::make_result(proto::JobResult::FAILED, status::own_failure,
                                 "failed: " + sound.error().message));
    return;
  }

  proto::Job& record = job.record;
  record.set_state(proto::Job::RUNNING);
  record.set_started(client::store_time(now_));
  record.set_deadline(client::store_time(outcome.end));
  queue_.mark_started(job);
  if (queue_.has_dependents(job)) needs_pass_ = true;
  occupy(job);
  mark_dirty(job);
}

void JobManager::occupy(Job& job) {
  for (const proto::NodeAllocation& part : job.record.nodes()) {
    const NodeId node = *inventory_.find(part.name());
    const proto::ResourceSet& has = part.resources();
    const std::uint32_t threads = inventory_[node].threads;
    job.placement.push_back({node,
                             part.ranks(),
                             {(load_ranges<Cpu>(has.cpus()).size() + threads - 1) / threads,
                              load_ranges<GpuIndex>(has.gpus()).size(), has.memory()}});
    pool_.take(node, has);
    node_table_[node].jobs.insert(job.id());
    job.unconfirmed_nodes.insert(node);
  }
  job.busy_nodes = job.unconfirmed_nodes;
}

void JobManager::send_start(const Job& job, int part) {
  proto::NodeCommand command;
  command.set_restarts(job.record.restarts());
  *command.mutable_start() = make_job_start(job.record, part, now_);
  if (job.record.is_batch() && part == 0)
    add_script(*command.mutable_start(), job.record, actions_.load_script(job.record));
  actions_.command(job.placement[part].node, command);
}

void JobManager::send_deadline(NodeId node, const Job& job) const {
  proto::NodeCommand command;
  command.mutable_deadline()->set_job(job.record.id());
  command.mutable_deadline()->set_time_left_ms(milliseconds_left(job.record, now_));
  actions_.command(node, command);
}

void JobManager::send_end(NodeId node, JobId job, std::uint32_t run) {
  const Job* known = queue_.find(job);
  proto::NodeCommand command;
  command.set_restarts(run);
  command.mutable_end()->set_job(number(job));
  *command.mutable_end()->mutable_result() =
      known && known->record.restarts() == run
          ? known->record.result()
          : client::node_failure(inventory_[node].name, "it was cut off from the controller");
  actions_.command(node, command);
}

void JobManager::send_forget(NodeId node, JobId job, std::uint32_t run) const {
  proto::NodeCommand command;
  command.set_restarts(run);
  command.set_forget(number(job));
  actions_.command(node, command);
}

// The first cause decides.
void JobManager::end(Job& job, const proto::JobResult& result) {
  if (job.record.state() >= proto::Job::ENDING) return;
  const proto::JobResult& of_step = job.record.step_failure();
  const bool step_explains =
      result.kind() == proto::JobResult::FAILED && result.status() == of_step.status();
  *job.record.mutable_result() = step_explains ? of_step : result;
  job.record.set_state(proto::Job::ENDING);
  if (result.kind() > proto::JobResult::FAILED || job.placement.empty())
    log_event(job, "", result.why());
  for (const proto::JobStep& step : job.record.steps()) {
    log_event(job, std::to_string(step.number()), "gets SIGTERM");
    archive_step(job, step, client::cancellation("was ended with its job"));
  }
  job.steps.reset();
  job.record.clear_steps();
  mark_dirty(job);
  actions_.on_change(job);
  for (const NodeId node : job.busy_nodes) send_end(node, job.id(), job.record.restarts());
  if (job.busy_nodes.empty()) finalize(job);
}

void JobManager::release_node(Job& job, NodeId node) {
  if (job.busy_nodes.erase(node) > 0 && job.busy_nodes.empty() && job.is(proto::Job::ENDING))
    finalize(job);
}

void JobManager::release_resources(const Job& job) {
  for (int i = 0; i < job.record.nodes_size(); ++i) {
    pool_.release(job.placement[i].node, job.record.nodes(i).resources());
    node_table_[job.placement[i].node].jobs.erase(job.id());
  }
  needs_pass_ = true;
}

void JobManager::finalize(Job& job) {
  release_resources(job);
  if (job.record.result().has_requeue()) {
    return_to_queue(job);
    return;
  }
  job.record.set_state(proto::Job::ENDED);
  job.record.set_ended(client::store_time(now_));
  check_dependencies_ |= queue_.mark_ended(job);
  log_event(job, "",
            fmt::format("ended: {}, status {}", client::state_of(job.record),
                        job.record.result().status()));
  actions_.on_change(job);
}

client::Records JobManager::unsaved() const {
  client::Records records{
      .events = unsaved_events_, .ended_steps = unsaved_steps_, .nodes = node_table_.unsaved()};
  for (const JobId id : unsaved_) {
    const Job& job = queue_.jobs().at(id);
    records.jobs.push_back(job.record);
    if (job.has_unsaved_start()) log_start(job, records.events);
  }
  if (!reservations_unsaved_) return records;
  records.reservations.emplace();
  for (const sched::Reservation& reservation : reservations_) {
    proto::Reservation& record = records.reservations->emplace_back();
    record.set_name(reservation.name);
    record.set_hosts(inventory_.fold(reservation.nodes));
    record.set_start(client::store_time(reservation.start));
    record.set_end(client::store_time(reservation.end));
  }
  return records;
}

void JobManager::mark_saved() {
  node_table_.mark_saved();
  unsaved_events_.clear();
  unsaved_steps_.clear();
  reservations_unsaved_ = false;
  for (const auto& [node, job, run] : std::exchange(to_forget_, {})) send_forget(node, job, run);
  for (const JobId id : std::exchange(unsaved_, {})) {
    Job& job = *queue_.find(id);
    if (job.has_unsaved_start()) {
      job.is_dispatched = true;
      for (int part = 0; part < job.record.nodes_size(); ++part) send_start(job, part);
    } else if (job.is(proto::Job::ENDED)) {
      for (const sched::NodeAssignment& share : job.placement)
        send_forget(share.node, id, job.record.restarts());
      queue_.forget(id);
    }
  }
}

void JobManager::undo_unsaved_starts() {
  for (const JobId id : unsaved_) {
    Job& job = *queue_.find(id);
    if (!job.has_unsaved_start()) continue;
    release_resources(job);
    job = Job{std::move(job.record)};
    job.record.set_state(proto::Job::PENDING);
    job.record.clear_nodes();
    job.record.clear_started();
    job.record.clear_deadline();
    queue_.mark_pending(job, reservations_);
  }
}

}  // namespace ramify::controller
