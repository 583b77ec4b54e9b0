#include "launcher/controller/allocation_manager.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "launcher/controller/first_release_adapter.h"

namespace ramify::controller {
namespace {

// After the controller's restart, or a node's return, clients have this long to come back.
constexpr std::chrono::seconds reclaim_timeout{20};

bool takes_cpus(const proto::StepRequest& step) { return !step.overlaps() && !step.dry_run(); }

// Steps with the same demand fit in the same places.
std::string demand_of(const proto::StepRequest& step) {
  return fmt::format("{:d}{:d}{:d}{} {}", takes_cpus(step), step.inherits_nodes(),
                     step.inherits_ranks(), step.spares(), step.request().SerializeAsString());
}

}  // namespace

std::string name_steps_with_cpus(const Job& job) {
  constexpr std::size_t max_named = 5;
  std::vector<std::string> names;
  for (const auto& [step_number, step] : job.steps()) {
    if (!step.holds_cpus()) continue;
    if (names.size() == max_named) return join(names, ", ") + " and others";
    names.push_back(fmt::format("{}.{}", label_of(job.record()), step_number));
  }
  return list_of(std::move(names));
}

AllocationManager::AllocationManager(JobManager& manager, const NodeManager& node_manager,
                                     ResponseQueue& responses)
    : manager_(manager), node_manager_(node_manager), responses_(responses) {
  for (const auto& [id, job] : manager_.queue().jobs()) {
    if (!job.record().is_batch() || !job.steps().empty())
      orphans_due_[id] = manager_.now() + reclaim_timeout;
  }
}

void AllocationManager::attach(ClientId client, const proto::Job& job,
                               const std::optional<proto::StepRequest>& step) {
  if (job.state() >= proto::Job::ENDING) {
    *responses_.add(client).mutable_revoked() = end_of(job);
    return;
  }
  const JobId id{job.id()};
  ClientState& state = clients_.try_emplace(client, ClientState{.job = id}).first->second;
  if (state.job != id || (step && state.step && state.step->token() != step->token())) {
    orphans_due_.try_emplace(id, manager_.now() + reclaim_timeout);
    responses_.add(client, fail("one connection can hold only one job, and one step of it"));
    return;
  }
  JobClients& clients = by_job_[id];
  clients.all.insert(client);
  clients.unserved.insert(client);
  changed_jobs_.insert(id);
  if (!step) {
    state.holds_job = true;
    clients.holders.insert(client);
    return;
  }
  // The launcher may be back on a new connection before its old one is seen to close.
  if (const auto earlier = launcher_of(id, step->token())) {
    if (*earlier >= client) return;
    drop_step(*earlier);
  }
  state.step = step;
  clients.launchers[step->token()] = client;
}

std::optional<AllocationManager::ClientState> AllocationManager::detach(ClientId client) {
  if (!clients_.contains(client)) return std::nullopt;
  ClientState state = clients_.at(client);
  drop_step(client);
  clients_.erase(client);
  JobClients& clients = by_job_.at(state.job);
  clients.all.erase(client);
  clients.holders.erase(client);
  clients.unserved.erase(client);
  if (clients.all.empty()) by_job_.erase(state.job);
  return state;
}

// The client is no longer the launcher of a step, whether that step runs or not.
void AllocationManager::drop_step(ClientId client) {
  stop_waiting(client);
  ClientState& state = clients_.at(client);
  if (state.step) by_job_.at(state.job).launchers.erase(state.step->token());
  state.step.reset();
  state.step_is_granted = false;
}

void AllocationManager::stop_waiting(ClientId client) {
  const ClientState& state = clients_.at(client);
  if (!state.step) return;
  auto& waiting = by_job_.at(state.job).waiting;
  const auto alike = waiting.find(demand_of(*state.step));
  if (alike != waiting.end() && alike->second.erase(client) > 0 && alike->second.empty())
    waiting.erase(alike);
}

void AllocationManager::set_away(ClientId client, bool is_away) {
  if (!clients_.contains(client)) return;
  ClientState& state = clients_.at(client);
  state.is_away = is_away;
  state.left_with_nothing = is_away && !state.knows_of_start && !state.step_is_granted;
  if (is_away) return stop_waiting(client);
  by_job_.at(state.job).unserved.insert(client);
  changed_jobs_.insert(state.job);
}

std::optional<JobId> AllocationManager::awaited_job(ClientId client) const {
  if (!clients_.contains(client)) return std::nullopt;
  const ClientState& state = clients_.at(client);
  const bool is_served =
      state.step ? state.step_is_granted : state.knows_of_start || !state.holds_job;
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
  if (state.holds_job && !std::exchange(state.knows_of_start, true)) {
    RpcResponse& response = responses_.add(client);
    *response.mutable_started() = job.record();
    *response.mutable_first_node() = node_manager_.endpoint_of(job.run.placement.front().node);
  }
  if (state.step && !state.step_is_granted && !try_step(client, job) && !state.is_away)
    by_job_.at(job.id()).waiting[demand_of(*state.step)].insert(client);
}

// The steps are tried in the order in which they came.
void AllocationManager::retry_steps(Job& job) {
  const auto& waiting = by_job_.at(job.id()).waiting;
  std::set<ClientId> firsts;
  for (const auto& [demand, alike] : waiting) firsts.insert(*alike.begin());
  while (!firsts.empty()) {
    const ClientId client = firsts.extract(firsts.begin()).value();
    const proto::StepRequest& step = *clients_.at(client).step;
    if (takes_cpus(step) && !job.has_free_cpus()) continue;
    const std::string demand = demand_of(step);
    if (try_step(client, job) && waiting.contains(demand))
      firsts.insert(*waiting.at(demand).begin());
  }
}

// Returns whether the client has been answered.
bool AllocationManager::try_step(ClientId client, Job& job) {
  ClientState& state = clients_.at(client);
  if (auto refusal = check_launcher(*state.step, job, manager_.node_table())) {
    responses_.add(client) = std::move(*refusal);
    drop_step(client);
    return true;
  }
  const auto started = job.start_step(*state.step);
  if (!started) {
    responses_.add(client, fail(started.error()));
    drop_step(client);
  } else if (*started) {
    stop_waiting(client);
    state.step_is_granted = true;
    send_grant(client, job.record(), **started);
  }
  return !started || *started;
}

void AllocationManager::on_completion(ClientId client, const proto::Completion& completion) {
  const std::optional<ClientState> state = detach(client);
  if (const JobId job{completion.job()}; manager_.queue().find(job)) {
    end_step(job, completion.step_token(), completion.step_result());
    // Only its script's node knows how a batch job ends.
    if (completion.has_job_result() && !manager_.queue().find(job)->record().is_batch())
      manager_.end(job, completion.job_result());
  }
  if (state) release(*state);
}

void AllocationManager::end_step(JobId job, std::string_view token, const JobResult& result) {
  manager_.job_for_steps(job).end_step(token, result);
  note_room(job);
}

void AllocationManager::note_room(JobId job) {
  if (!by_job_.contains(job)) return;
  by_job_.at(job).may_have_room = true;
  changed_jobs_.insert(job);
}

std::optional<ClientId> AllocationManager::launcher_of(JobId job, std::string_view token) const {
  if (!by_job_.contains(job)) return std::nullopt;
  const auto& launchers = by_job_.at(job).launchers;
  const auto found = launchers.find(token);
  return found == launchers.end() ? std::nullopt : std::optional(found->second);
}

void AllocationManager::signal_steps(Job& job, int signal, std::optional<std::uint32_t> only) {
  const auto [first, last] =
      only ? job.steps().equal_range(*only) : std::pair(job.steps().begin(), job.steps().end());
  for (auto step = first; step != last; ++step) {
    const auto launcher = launcher_of(job.id(), step->second.token());
    if (!launcher) continue;
    job.log(std::to_string(step->first), "gets " + signal_name(signal));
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
  return by_job_.contains(job) && !by_job_.at(job).holders.empty();
}

void AllocationManager::on_disconnect(ClientId client, const Error& error) {
  const std::optional<ClientState> state = detach(client);
  if (!state) return;
  if (error.code == ErrorCode::other || state->left_with_nothing) return release(*state);
  orphans_due_[state->job] =
      manager_.now() + std::max(manager_.inventory().settings().slurmd_timeout, reclaim_timeout);
}

// Ends what a client still held when it was detached.
void AllocationManager::release(const ClientState& gone) {
  if (gone.step) {
    end_step(gone.job, gone.step->token(),
             make_result(JobResult::LAUNCHER_LOST, {.detail = "its launcher went away"}));
  }
  const bool outlives_client = manager_.queue().find(gone.job)->record().outlives_client();
  if (gone.holds_job && !(outlives_client && gone.knows_of_start) && !has_holder(gone.job)) {
    manager_.end(gone.job, make_result(JobResult::CLIENT_LOST,
                                       {.detail = "the command that held it went away"}));
  }
}

void AllocationManager::on_job_change(const Job& job) {
  if (!by_job_.contains(job.id())) return;
  note_room(job.id());
  if (job.record().state() < proto::Job::ENDING) {
    const auto silence = manager_.describe_silence(job);
    for (const ClientId client : silence ? by_job_.at(job.id()).all : std::set<ClientId>())
      responses_.add(client).set_notice(*silence);
    return;
  }
  for (const ClientId client : std::set(by_job_.at(job.id()).all)) {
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
    Job& job = manager_.job_for_steps(id);
    JobClients& clients = by_job_.at(id);
    if (std::exchange(clients.may_have_room, false)) retry_steps(job);
    for (const ClientId client : std::exchange(clients.unserved, {})) serve(client, job);
  }
  return due;
}

void AllocationManager::end_orphans(const Job& job) {
  const auto lost = [](JobResult::Reason reason, const std::string& who) {
    return make_result(reason, {.detail = who + " lost the controller, and did not return"});
  };
  const proto::Job& record = job.record();
  for (const auto& [step_number, step] : RunningSteps(job.steps())) {
    if (!launcher_of(job.id(), step.token()))
      end_step(job.id(), step.token(), lost(JobResult::LAUNCHER_LOST, "its launcher"));
  }
  const bool needs_no_client = record.outlives_client() && job.is(proto::Job::RUNNING);
  if (!record.is_batch() && !needs_no_client && !has_holder(job.id()))
    manager_.end(job.id(), lost(JobResult::CLIENT_LOST, "the command that held it"));
}

}  // namespace ramify::controller
