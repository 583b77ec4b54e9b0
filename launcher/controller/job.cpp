#include "launcher/controller/job.h"

#include <algorithm>

#include "base/layout.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/client/job_usage.h"
#include "launcher/client/restart_log.h"

namespace ramify::controller {
namespace {

// This keeps a script that always requeues itself from spinning.
constexpr std::chrono::seconds requeue_delay{1};
// By then a node that was cut off has killed the last run. Its count of the silence may have begun
// a heartbeat later than the controller's.
constexpr std::chrono::seconds lost_node_delay = default_grace + std::chrono::seconds(3);

// A job that fails with the status of its last failed step is taken to have failed because of it.
JobResult with_step_failure(const JobResult& result, JobResult of_step) {
  if (result.kind() != JobResult::FAILED || result.status() != of_step.status()) return result;
  of_step.set_is_exit_code(result.is_exit_code());
  return of_step;
}

void insert_node(Job::Nodes& nodes, int index, const NodeAllocation& node) {
  *nodes.Add() = node;
  std::rotate(nodes.pointer_begin() + index, nodes.pointer_end() - 1, nodes.pointer_end());
}

// A record is that of a job or of a step. Returns whether it had the node.
bool move_to_lost_nodes(auto& record, const std::string& name) {
  Job::Nodes& nodes = *record.mutable_nodes();
  const auto found = std::ranges::find(nodes, name, &NodeAllocation::name);
  if (found == nodes.end()) return false;
  proto::LostNode& lost = *record.add_lost_nodes();
  lost.set_index(static_cast<std::uint32_t>(found - nodes.begin()));
  *lost.mutable_node() = *found;
  nodes.erase(found);
  return true;
}

// The history has all the nodes of a job or a step, with what it used on each.
void restore_lost_nodes(auto& record) {
  for (int i = record.lost_nodes_size() - 1; i >= 0; --i) {
    const proto::LostNode& lost = record.lost_nodes(i);
    insert_node(*record.mutable_nodes(), static_cast<int>(lost.index()), lost.node());
  }
  record.clear_lost_nodes();
}

void restore_nodes(proto::Job& job, const std::map<int, NodeAllocation>& removed) {
  for (const auto& [index, node] : removed) insert_node(*job.mutable_nodes(), index, node);
  restore_lost_nodes(job);
}

}  // namespace

Job::Job(proto::Job record, JobContext& context) : record_(std::move(record)), context_(context) {
  if (is(proto::Job::PENDING) || is(proto::Job::ENDED)) return;
  begin_run();
  run.is_dispatched = true;
  run.lost_a_node = !record_.lost_nodes().empty();
  // Formats 1 and 2 have the running steps in the record.
  if (record_.steps().empty()) return;
  for (JobStep& step : std::exchange(*edit().mutable_steps(), {})) {
    context_.unsaved.running_steps.emplace_back(id(), step);
    restore_step(std::move(step));
  }
}

proto::Job& Job::edit() {
  context_.changed_jobs.insert(id());
  return record_;
}

void Job::log(std::string step, std::string text) {
  context_.unsaved.events.push_back(
      {id(), context_.now, std::move(step), std::move(text), client::task_count(record_)});
}

void Job::transition(const Event& event) {
  using std::get_if;
  if (const auto* start = get_if<Start>(&event); start && run.offer) {
    edit().set_state(proto::Job::RUNNING);
    record_.set_started(store_time(context_.now));
    record_.set_deadline(store_time(start->deadline));
    record_.set_first_daemon(start->first_daemon);
    record_.set_is_starting(true);
    *record_.mutable_nodes() = std::move(run.offer->nodes);
    run.offer.reset();
    run.unconfirmed_nodes = run.busy_nodes;
  } else if (get_if<UndoStart>(&event) && has_unsaved_start()) {
    return_to_pending();
  } else if (const auto* end = get_if<End>(&event); end && record_.state() < proto::Job::ENDING) {
    begin_ending(end->result);
  } else if (const auto* change = get_if<ChangeResult>(&event); change && is(proto::Job::ENDING)) {
    set_result(change->result);
  } else if (get_if<NodesCleared>(&event) && is(proto::Job::ENDING)) {
    record_.result().has_requeue() ? requeue() : finish();
  } else if (const auto* again = get_if<Requeue>(&event); again && is(proto::Job::ENDED)) {
    *edit().mutable_result()->mutable_requeue() = again->terms;
    requeue();
  }
}

void Job::make_offer(Offer offer) {
  run.offer = std::move(offer);
  begin_run();
}

void Job::confirm_start(bool has_started) {
  edit().clear_is_starting();
  if (!has_started) return;
  const Time time = load_time(record_.started());
  std::vector<LogEntry>& events = context_.unsaved.events;
  events.push_back({id(), time, "", "started on " + client::hosts_of(record_.nodes())});
  events.push_back({id(), time, "extern", "is open to adopted processes"});
  if (record_.is_batch())
    events.push_back({id(), time, "batch", "started on " + record_.nodes(0).name()});
}

bool Job::would_be_requeued() const {
  const sched::ClusterSettings& settings = context_.inventory.settings();
  const bool wants =
      record_.wants_requeue() || (settings.job_requeue && !record_.forbids_requeue());
  return wants && record_.is_batch() && record_.node_losses() < settings.max_batch_requeue;
}

// A heterogeneous job needs a node for each of its components.
bool Job::can_go_on_without(NodeId node) const {
  if (!record_.outlives_nodes() || !is(proto::Job::RUNNING) || has_script_on(node)) return false;
  const std::uint32_t component = record_.nodes(index_of(node)).component();
  return std::ranges::count(record_.nodes(), component, &NodeAllocation::component) > 1;
}

void Job::drop_node(NodeId node, const std::function<std::string(NodeId)>& daemon_on) {
  const std::string& name = context_.inventory[node].name;
  const int index = index_of(node);
  move_to_lost_nodes(edit(), name);
  run.placement.erase(run.placement.begin() + index);
  run.busy_nodes.erase(node);
  run.unconfirmed_nodes.erase(node);
  run.lost_a_node = true;
  if (index == 0) record_.set_first_daemon(daemon_on(run.placement.front().node));
  for (auto& [step_number, step] : steps_) {
    if (move_to_lost_nodes(step, name)) context_.unsaved.running_steps.emplace_back(id(), step);
  }
  step_scheduler_.reset();
}

bool Job::has_dropped(std::string_view node) const {
  return std::ranges::any_of(record_.lost_nodes(), [&](const proto::LostNode& lost) {
    return lost.node().name() == node;
  });
}

// A requeue that a user has asked for stays. Any other follows from the result.
void Job::set_result(JobResult result) {
  if (result.requeue().token().empty()) result.clear_requeue();
  const bool runs_again = result.reason() == JobResult::NEVER_STARTED ||
                          (result.kind() == JobResult::NODE_FAIL && would_be_requeued());
  if (runs_again && !record_.was_cancelled()) result.mutable_requeue();
  if (!record_.is_batch()) result.clear_requeue();
  *edit().mutable_result() = std::move(result);
}

proto::Job Job::ended_run() const {
  proto::Job ended = record_;
  ended.set_state(proto::Job::ENDED);
  restore_nodes(ended, run.removed_nodes);
  if (ended.ended() == 0) ended.set_ended(store_time(end_time()));
  return ended;
}

// After an outage, the first node says when the job was over. A node's count misses the time that
// messages take, so it is believed only where it makes a difference.
Time Job::end_time() const {
  const Time cleared = run.first_node_cleared.value_or(context_.now);
  return context_.now - cleared > std::chrono::seconds(1) ? cleared : context_.now;
}

void Job::begin_ending(const JobResult& result) {
  edit().set_state(proto::Job::ENDING);
  if (record_.suspended()) end_suspension(record_);
  set_result(with_step_failure(result, record_.step_failure()));
  // The log has a line already for a script or a step that ended by itself.
  if (result.kind() > JobResult::FAILED || run.placement.empty())
    log("", format_result(label_of(record_), result));
  for (auto& [step_number, step] : std::exchange(steps_, {})) {
    log(std::to_string(step_number), "gets SIGTERM");
    archive_step(std::move(step), make_result(JobResult::JOB_ENDED));
  }
  step_numbers_.clear();
  step_scheduler_.reset();
}

void Job::finish() {
  edit().set_state(proto::Job::ENDED);
  restore_nodes(record_, std::exchange(run.removed_nodes, {}));
  record_.set_ended(store_time(end_time()));
  log("", fmt::format("ended: {}, status {}", state_of(record_), record_.result().status()));
}

void Job::requeue() {
  const JobResult::Requeue terms = record_.result().requeue();
  const bool has_run =
      record_.started() != 0 && record_.result().reason() != JobResult::NEVER_STARTED;
  if (has_run) context_.unsaved.ended_runs.push_back(ended_run());
  if (!has_run) record_.set_unstarted_runs(record_.unstarted_runs() + 1);
  if (has_run && terms.token().empty()) record_.set_node_losses(record_.node_losses() + 1);
  record_.set_restarts(record_.restarts() + 1);
  if (!terms.token().empty()) record_.set_requeue_token(terms.token());
  record_.set_held(terms.holds());
  record_.set_not_before(
      store_time(context_.now + (has_run && run.lost_a_node ? lost_node_delay : requeue_delay)));
  return_to_pending();
  log("", record_.held() ? "is back in the queue, and held" : "is back in the queue");
}

void Job::begin_run() {
  for (const NodeAllocation& held : nodes()) {
    const NodeId node = *context_.inventory.find(held.name());
    const std::uint32_t cores = divide_up(client::cpus_of(held), context_.inventory[node].threads);
    const ResourceSet& has = held.resources();
    const auto gpus = load_ranges<GpuIndex>(has.gpus());
    const sched::GpuMask ids = context_.inventory[node].total.gpu_ids & sched::mask_of(gpus);
    const auto& components = record_.request().components();
    const auto partition = context_.inventory.partition(
        components.empty() ? record_.partition()
                           : components[static_cast<int>(held.component())].partition());
    run.placement.push_back({node,
                             held.ranks(),
                             {cores, gpus.size(), has.memory(), ids, has.shares_cpus()},
                             partition.value_or(nullptr)});
    run.busy_nodes.insert(node);
  }
  run.unconfirmed_nodes = run.busy_nodes;
}

// This is the one place that clears the fields of the current run.
void Job::return_to_pending() {
  edit().set_state(proto::Job::PENDING);
  record_.clear_started();
  record_.clear_deadline();
  record_.clear_ended();
  record_.clear_first_daemon();
  record_.clear_is_starting();
  record_.clear_was_warned();
  record_.clear_was_cancelled();
  record_.clear_suspend_time();
  record_.clear_suspended_ms();
  record_.clear_nodes();
  record_.clear_lost_nodes();
  record_.clear_next_step();
  record_.clear_step_failure();
  record_.clear_result();
  run = {};
}

int Job::index_of(NodeId node) const {
  return static_cast<int>(std::ranges::find(run.placement, node, &NodeAssignment::node) -
                          run.placement.begin());
}

int Job::take_node_events(NodeId node, int count) {
  const int logged = static_cast<int>(record_.nodes(index_of(node)).events_logged());
  if (count > logged) edit().mutable_nodes(index_of(node))->set_events_logged(count);
  return logged;
}

void Job::take_usage(NodeId node, const proto::NodeJobStatus& report) {
  client::set_usage(*record_.mutable_nodes(index_of(node)), report);
  if (index_of(node) != 0 || !report.has_clean_after_ms()) return;
  run.first_node_cleared =
      load_time(client::time_in_run(record_, report.clean_after_ms(), store_time(context_.now)));
}

StepScheduler& Job::step_scheduler() {
  if (!step_scheduler_)
    step_scheduler_ = std::make_unique<StepScheduler>(context_.inventory, record_, steps_);
  return *step_scheduler_;
}

void Job::add_steps_to(proto::Job& copy) const {
  for (const auto& [step_number, step] : steps_) *copy.add_steps() = step;
}

void Job::restore_step(JobStep step) {
  const std::uint32_t step_number = step.number();
  step_numbers_[step.token()] = step_number;
  steps_[step_number] = std::move(step);
}

JobStep* Job::find_step(std::string_view token) {
  const auto found = step_numbers_.find(token);
  return found == step_numbers_.end() ? nullptr : &steps_.at(found->second);
}

Result<std::optional<JobStep>> Job::start_step(const proto::StepRequest& request) {
  if (const JobStep* running = find_step(request.token())) return *running;
  if (record_.suspended()) return std::nullopt;
  auto placed = step_scheduler().place(request);
  if (!placed || !*placed) return placed;
  JobStep& step = **placed;
  step.set_number(record_.next_step());
  if (request.dry_run()) return placed;
  step.set_token(request.token());
  step.set_name(request.program());
  step.set_started(store_time(context_.now));
  edit().set_next_step(step.number() + 1);
  step_scheduler().take(step);
  restore_step(step);
  context_.unsaved.running_steps.emplace_back(id(), step);
  log(std::to_string(step.number()),
      fmt::format("started {} on {}", quote(step.name()), client::hosts_of(step.nodes())));
  return placed;
}

JobStep Job::grow_step(const proto::GrowRequest& request) {
  JobStep* step = find_step(request.step_token());
  JobStep held;
  for (const auto& [name, cpus] : request.cpus()) {
    NodeAllocation& node = *held.add_nodes();
    node.set_name(name);
    if (step) *node.mutable_resources() = step_scheduler().grow(*step, name, cpus);
  }
  if (step) context_.unsaved.running_steps.emplace_back(id(), *step);
  return held;
}

// A launcher repeats its report to the next controller.
void Job::log_restarts(const proto::StepRestarts& report) {
  JobStep* step = find_step(report.step_token());
  if (!step) return;
  for (const proto::StepRestarts::Restart& restart : report.restarts()) {
    const std::uint32_t attempt = restart.attempt();
    if (attempt <= step->logged_attempt() || !client::is_logged_attempt(attempt)) continue;
    step->set_logged_attempt(attempt);
    const std::string_view cause = restart.cause();
    log(std::to_string(step->number()),
        fmt::format("restarts, attempt {}: {}", attempt,
                    cause.substr(0, std::min(cause.find('\n'), client::max_restart_cause))));
  }
  context_.unsaved.running_steps.emplace_back(id(), *step);
}

void Job::end_step(std::string_view token, JobResult result) {
  const JobStep* step = find_step(token);
  if (!step) return;
  result.set_step(std::to_string(step->number()));
  log(result.step(), client::format_step_result(label_of(record_), result));
  if (result.status() != 0) *edit().mutable_step_failure() = result;
  step_scheduler().release(*step);
  archive_step(*step, std::move(result));
  steps_.erase(step_numbers_.extract(step->token()).mapped());
}

void Job::archive_step(JobStep step, JobResult result) {
  restore_lost_nodes(step);
  step.set_ended(store_time(context_.now));
  *step.mutable_result() = std::move(result);
  context_.unsaved.ended_steps.push_back({id(), record_.restarts(), std::move(step)});
}

}  // namespace ramify::controller
