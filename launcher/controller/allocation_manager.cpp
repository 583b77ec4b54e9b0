#include "launcher/controller/allocation_manager.h"

#include <algorithm>

#include "base/text.h"

namespace ramify::controller {

// After the controller's restart, or a node's return, clients have this long to come back.
constexpr std::chrono::seconds reclaim_timeout{20};

AllocationManager::AllocationManager(JobManager& manager, const NodeManager& node_manager,
                                     ResponseQueue& responses)
    : manager_(manager), node_manager_(node_manager), responses_(responses) {
  for (const auto& [id, job] : manager_.queue().jobs()) {
    if (!job.record().is_batch() || !job.record().steps().empty())
      orphans_due_[id] = manager_.now() + reclaim_timeout;
  }
}

void AllocationManager::attach(ClientId client, const proto::Job& job,
                               const std::optional<proto::StepRequest>& step) {
  if (job.state() >= proto::Job::ENDING) {
    *responses_.add(client).mutable_revoked() = end_of(job);
    return;
  }
  ClientState& state = clients_[client];
  state.job = JobId{job.id()};
  state.holds_job |= !step;
  if (step) state.step = step;
  by_job_[state.job].insert(client);
  changed_jobs_.insert(state.job);
}

void AllocationManager::detach(ClientId client) {
  const auto gone = clients_.extract(client);
  if (!gone) return;
  const JobId job = gone.mapped().job;
  by_job_[job].erase(client);
  if (by_job_[job].empty()) by_job_.erase(job);
}

std::optional<JobId> AllocationManager::awaited_job(ClientId client) const {
  if (!clients_.contains(client)) return std::nullopt;
  const ClientState& state = clients_.at(client);
  const bool is_served = state.step ? state.step_is_granted : state.knows_of_start;
  return is_served ? std::nullopt : std::optional(state.job);
}

Status AllocationManager::grant_system_step(ClientId client) {
  const Inventory& inventory = manager_.inventory();
  const NodeSet up = node_manager_.nodes_in_state(NodeState::up);
  if (up.empty()) return fail("no node is up. 'ramify nodes' says why");
  if (const NodeSet down = inventory.all() - up; !down.empty())
    responses_.add(client).set_notice("leaving out what is down: " + inventory.fold(down));
  JobStep step;
  for (const NodeId id : inventory.in_file_order(up)) {
    NodeAllocation& node = *step.add_nodes();
    node.set_name(inventory[id].name);
    node.set_ranks(1);
  }
  send_grant(client, {}, step);
  return {};
}

void AllocationManager::send_grant(ClientId client, const proto::Job& job, const JobStep& step) {
  const auto endpoint_of = [&](const NodeAllocation& node) {
    return node_manager_.endpoint_of(*manager_.inventory().find(node.name()));
  };
  proto::StepGrant& grant = *responses_.add(client).mutable_grant();
  *grant.mutable_nodes() = step.nodes();
  *grant.mutable_job() = job;
  grant.mutable_job()->clear_steps();
  grant.set_is_virtual(node_manager_.endpoint().cluster().is_virtual());
  grant.set_slurmd_timeout_ms(Duration(manager_.inventory().settings().slurmd_timeout).count());
  proto::StepCredential& credential = *grant.mutable_credential();
  credential.set_job(job.id());
  credential.set_step(step.number());
  credential.set_secret(node_manager_.endpoint().secret());
  for (const auto& node : step.nodes()) *grant.add_endpoints() = endpoint_of(node);
  for (const auto& node : job.nodes()) *grant.add_job_endpoints() = endpoint_of(node);
}

void AllocationManager::serve(ClientId client, Job& job) {
  ClientState& state = clients_[client];
  if (state.holds_job && !std::exchange(state.knows_of_start, true))
    *responses_.add(client).mutable_started() = job.record();
  if (!state.step || state.step_is_granted) return;
  if (std::exchange(state.step_was_tried, true) && !job.has_free_cpus()) return;
  const auto started = job.start_step(*state.step);
  if (!started) {
    responses_.add(client, fail(started.error()));
    state.step.reset();
  } else if (*started) {
    state.step_is_granted = true;
    send_grant(client, job.record(), **started);
  }
}

void AllocationManager::on_completion(ClientId client, const proto::Completion& completion) {
  detach(client);
  const JobId job{completion.job()};
  if (!manager_.queue().find(job)) return;
  end_step(job, completion.step_token(), completion.step_result());
  if (completion.has_job_result()) manager_.end(job, completion.job_result());
}

void AllocationManager::end_step(JobId job, std::string_view token, const JobResult& result) {
  manager_.job_for_steps(job).end_step(token, result);
  changed_jobs_.insert(job);
}

std::optional<ClientId> AllocationManager::launcher_of(JobId job, std::string_view token) const {
  if (!by_job_.contains(job)) return std::nullopt;
  for (const ClientId client : by_job_.at(job)) {
    const std::optional<proto::StepRequest>& request = clients_.at(client).step;
    if (request && request->token() == token) return client;
  }
  return std::nullopt;
}

void AllocationManager::signal_steps(Job& job, int signal, std::optional<std::uint32_t> only) {
  for (const JobStep& step : job.record().steps()) {
    const auto launcher = launcher_of(job.id(), step.token());
    if (!launcher || only.value_or(step.number()) != step.number()) continue;
    job.log(std::to_string(step.number()), "gets " + signal_name(signal));
    responses_.add(*launcher).set_signal(signal);
  }
}

Status AllocationManager::cancel_step(Job& job, const JobStep& step, const std::string& user) {
  proto::JobEnd end = end_of(job.record());
  const auto launcher = launcher_of(job.id(), step.token());
  if (!launcher) {
    return fail("the launcher of step {}.{} has yet to report to this controller. Try again",
                end.job(), step.number());
  }
  end.set_step(step.number());
  *end.mutable_result() = make_result(JobResult::CANCELLED_BY_USER, {.user = user});
  job.log(std::to_string(step.number()), "was cancelled by " + user + ", and gets SIGTERM");
  *responses_.add(*launcher).mutable_revoked() = std::move(end);
  return {};
}

bool AllocationManager::has_holder(JobId job) const {
  const auto holds_job = [&](ClientId client) { return clients_.at(client).holds_job; };
  return by_job_.contains(job) && std::ranges::any_of(by_job_.at(job), holds_job);
}

// The client may be back on a new connection before its old one is seen to close.
void AllocationManager::on_disconnect(ClientId client, const Error& error) {
  if (!clients_.contains(client)) return;
  const ClientState state = clients_[client];
  detach(client);
  if (error.code != ErrorCode::other) {
    orphans_due_[state.job] =
        manager_.now() + std::max(manager_.inventory().settings().slurmd_timeout, reclaim_timeout);
    return;
  }
  if (state.step && !launcher_of(state.job, state.step->token())) {
    end_step(state.job, state.step->token(),
             make_result(JobResult::LAUNCHER_LOST, {.detail = "its launcher went away"}));
  }
  const bool outlives_client = manager_.queue().find(state.job)->record().outlives_client();
  if (state.holds_job && !(outlives_client && state.knows_of_start) && !has_holder(state.job)) {
    manager_.end(state.job, make_result(JobResult::CLIENT_LOST,
                                        {.detail = "the command that held it went away"}));
  }
}

void AllocationManager::on_job_change(const Job& job) {
  if (!by_job_.contains(job.id())) return;
  changed_jobs_.insert(job.id());
  if (job.record().state() < proto::Job::ENDING) {
    const auto silence = manager_.describe_silence(job);
    for (const ClientId client : silence ? by_job_[job.id()] : std::set<ClientId>())
      responses_.add(client).set_notice(*silence);
    return;
  }
  for (const ClientId client : std::set(by_job_[job.id()])) {
    *responses_.add(client).mutable_revoked() = end_of(job.record());
    detach(client);
  }
}

Time AllocationManager::process_timers() {
  Time due = never;
  for (auto next = orphans_due_.begin(); next != orphans_due_.end();) {
    auto& [id, time] = *next;
    const Job* job = manager_.queue().find(id);
    // A launcher may be on a node that is cut off.
    if (job && job->is(proto::Job::RUNNING) && manager_.describe_silence(*job))
      time = std::max(time, manager_.now() + reclaim_timeout);
    if (job && time <= manager_.now()) end_orphans(*job);
    const bool is_over = !job || time <= manager_.now();
    if (!is_over) due = std::min(due, time);
    next = is_over ? orphans_due_.erase(next) : std::next(next);
  }
  for (const JobId id : std::exchange(changed_jobs_, {})) {
    if (!by_job_.contains(id) || !manager_.queue().find(id)->is_ready()) continue;
    for (const ClientId client : by_job_[id]) serve(client, manager_.job_for_steps(id));
  }
  return due;
}

void AllocationManager::end_orphans(const Job& job) {
  const auto lost = [](JobResult::Reason reason, const std::string& who) {
    return make_result(reason, {.detail = who + " lost the controller, and did not return"});
  };
  const proto::Job& record = job.record();
  for (const JobStep& step : std::vector(record.steps().begin(), record.steps().end())) {
    if (!launcher_of(job.id(), step.token()))
      end_step(job.id(), step.token(), lost(JobResult::LAUNCHER_LOST, "its launcher"));
  }
  const bool needs_no_client = record.outlives_client() && job.is(proto::Job::RUNNING);
  if (!record.is_batch() && !needs_no_client && !has_holder(job.id()))
    manager_.end(job.id(), lost(JobResult::CLIENT_LOST, "the command that held it"));
}

}  // namespace ramify::controller
