#include "launcher/controller/allocation_manager.h"

#include <fmt/format.h>

#include <csignal>

#include "base/step_result.h"
#include "base/text.h"

namespace ramify::controller {
namespace {

constexpr Duration explanation_delay{500};
constexpr std::chrono::seconds reclaim_timeout{20};  // After the controller's restart.

proto::JobResult client_lost(std::string why) {
  return client::make_result(proto::JobResult::FAILED, status::killed_by(SIGHUP), std::move(why));
}

}  // namespace

AllocationManager::AllocationManager(JobManager& manager, const NodeManager& node_manager,
                                     ResponseQueue& responses, Reason reason)
    : manager_(manager),
      node_manager_(node_manager),
      responses_(responses),
      reason_(std::move(reason)),
      orphans_due_(manager.now() + reclaim_timeout) {}

AllocationManager::ClientState& AllocationManager::attach(ClientId client, JobId job) {
  ClientState& state = clients_[client];
  state.job = job;
  if (state.explain_at == never) {
    state.explain_at = manager_.now() + explanation_delay;
    explanations_due_.emplace(state.explain_at, client);
  }
  by_job_[job].insert(client);
  changed_jobs_.insert(job);
  return state;
}

void AllocationManager::detach(ClientId client) {
  const auto gone = clients_.extract(client);
  if (!gone) return;
  const JobId job = gone.mapped().job;
  explanations_due_.erase({gone.mapped().explain_at, client});
  by_job_[job].erase(client);
  if (by_job_[job].empty()) by_job_.erase(job);
}

void AllocationManager::hold_job(ClientId client, const proto::Job& record) {
  if (record.state() >= proto::Job::ENDING) {
    responses_.emplace_back(client, answer::revoked(client::result_of(record)));
  } else {
    attach(client, JobId{record.id()}).holds_job = true;
  }
}

Status AllocationManager::request_step(ClientId client, const proto::StepRequest& request) {
  if (request.job().empty()) {
    grant_system_step(client);
    return {};
  }
  const auto named = manager_.queue().select_one(request.job());
  if (!named) return fail(named.error());
  if (named->state() >= proto::Job::ENDING) {
    responses_.emplace_back(client, answer::revoked(client::result_of(*named)));
  } else {
    attach(client, JobId{named->id()}).step = request;
  }
  return {};
}

void AllocationManager::grant_system_step(ClientId client) {
  const sched::Inventory& inventory = manager_.inventory();
  proto::JobStep everywhere;
  sched::NodeSet missed = inventory.none();
  for (const NodeId node : inventory.in_file_order(inventory.all())) {
    if (manager_.node_table()[node].state != NodeTable::NodeState::up) {
      missed.insert(node);
      continue;
    }
    proto::NodeAllocation& part = *everywhere.add_nodes();
    part.set_name(inventory[node].name);
    part.set_ranks(1);
  }
  if (everywhere.nodes().empty()) {
    responses_.emplace_back(client, answer::error("no node is up. 'ramify nodes' says why"));
    return;
  }
  if (!missed.empty()) {
    responses_.emplace_back(client,
                            answer::notice("leaving out what is down: " + inventory.fold(missed)));
  }
  responses_.emplace_back(client, make_grant(0, everywhere));
}

proto::RpcResponse AllocationManager::make_grant(std::uint32_t job,
                                                 const proto::JobStep& step) const {
  proto::RpcResponse response;
  proto::StepGrant& grant = *response.mutable_grant();
  *grant.mutable_nodes() = step.nodes();
  grant.set_gpus_per_rank(step.gpus_per_rank());
  grant.set_is_virtual(node_manager_.endpoint().cluster().is_virtual());
  proto::StepCredential& lease = *grant.mutable_credential();
  lease.set_job(job);
  lease.set_step(step.number());
  lease.set_secret(node_manager_.endpoint().secret());
  for (const proto::NodeAllocation& part : step.nodes()) *lease.add_endpoints() = endpoint_of(part);
  return response;
}

proto::StepCredential::NodeEndpoint AllocationManager::endpoint_of(
    const proto::NodeAllocation& part) const {
  auto node_endpoint = node_manager_.endpoint_of(*manager_.inventory().find(part.name()));
  *node_endpoint.mutable_resources() = part.resources();
  return node_endpoint;
}

void AllocationManager::serve(ClientId client, ClientState& state, Job& job) {
  if (state.holds_job && !std::exchange(state.knows_of_start, true)) {
    proto::RpcResponse response;
    *response.mutable_started() = job.record;
    responses_.emplace_back(client, std::move(response));
  }
  if (!state.step || state.step_is_granted) return;

  StepScheduler& steps = manager_.steps_of(job);
  const proto::JobStep* step = steps.find(state.step->token());
  if (!step) {
    if (std::exchange(state.step_was_tried, true) && !steps.has_free_cpus()) return;
    const auto started = steps.start(*state.step, manager_.now());
    if (!started) {
      responses_.emplace_back(client, answer::error(started.error().message));
      state.step.reset();
    }
    step = started.value_or(nullptr);
    if (!step) return;
    manager_.log_event(job, std::to_string(step->number()),
                       fmt::format("started {} on {}", quote(state.step->program()),
                                   client::hosts_of(step->nodes())));
  }
  state.step_is_granted = true;
  proto::RpcResponse response = make_grant(job.record.id(), *step);
  *response.mutable_grant()->mutable_job() = job.record;
  response.mutable_grant()->mutable_job()->clear_steps();
  for (const proto::NodeAllocation& part : job.record.nodes())
    *response.mutable_grant()->add_job_endpoints() = endpoint_of(part);
  responses_.emplace_back(client, std::move(response));
}

void AllocationManager::on_completion(ClientId client, const proto::Completion& completion) {
  detach(client);
  Job* job = manager_.queue().find(JobId{completion.job()});
  if (!job) return;
  proto::JobResult result = completion.result();
  end_step(*job, completion.step_token(), result);
  if (!completion.ends_job()) return;
  result.set_why(result.status() == 0 ? "completed" : "failed: " + result.why());
  if (result.status() != 0) result.set_kind(proto::JobResult::FAILED);
  manager_.end(*job, result);
}

void AllocationManager::end_step(Job& job, const std::string& token,
                                 const proto::JobResult& result) {
  const proto::JobStep* step =
      job.is(proto::Job::RUNNING) ? manager_.steps_of(job).find(token) : nullptr;
  if (!step) return;
  const std::string name = std::to_string(step->number());
  const std::string_view how =
      result.kind() == proto::JobResult::OUT_OF_MEMORY ? "ran out of memory" : "failed";
  if (result.status() == 0) {
    manager_.log_event(job, name, "completed");
  } else {
    manager_.log_event(job, name,
                       fmt::format("{}, status {}: {}", how, result.status(), result.why()));
    *job.record.mutable_step_failure() = client::make_result(
        result.kind(), result.status(),
        fmt::format("{} in step {}.{}: {}", how, client::label_of(job.record), name, result.why()));
  }
  manager_.archive_step(job, *step, result);
  manager_.steps_of(job).finish(token);
  changed_jobs_.insert(job.id());
}

void AllocationManager::signal_steps(const Job& job, int signal,
                                     std::optional<std::uint32_t> only) {
  for (const proto::JobStep& step : job.record.steps()) {
    for (const auto& [client, state] : clients_) {
      if (!state.step || state.step->token() != step.token() ||
          only.value_or(step.number()) != step.number())
        continue;
      manager_.log_event(job, std::to_string(step.number()), "gets " + signal_name(signal));
      proto::RpcResponse response;
      response.set_signal(signal);
      responses_.emplace_back(client, std::move(response));
    }
  }
}

Status AllocationManager::cancel_step(Job& job, std::uint32_t step, std::string_view caller) {
  const std::string name = fmt::format("{}.{}", client::label_of(job.record), step);
  const auto found = std::ranges::find(job.record.steps(), step, &proto::JobStep::number);
  if (found == job.record.steps().end()) {
    return fail("step {} is not running. 'ramify log {}' tells of its job's steps", name,
                client::label_of(job.record));
  }
  const std::string why = fmt::format("was cancelled by {}", caller);
  for (const auto& [client, state] : clients_) {
    if (!state.step || state.step->token() != found->token()) continue;
    manager_.log_event(job, std::to_string(step), why + ", and gets SIGTERM");
    responses_.emplace_back(
        client, answer::revoked(client::cancellation(fmt::format("step {} {}", name, why))));
    return {};
  }
  return fail("the launcher of step {} has yet to report to this controller. Try again", name);
}

void AllocationManager::on_disconnect(ClientId client) {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return;
  const ClientState state = found->second;
  detach(client);
  Job& job = *manager_.queue().find(state.job);
  if (state.step) end_step(job, state.step->token(), client_lost("its launcher went away"));
  if (state.holds_job && !(job.record.outlives_client() && state.knows_of_start))
    manager_.end(job, client::cancellation("was given up: the command that held it went away"));
}

void AllocationManager::on_job_change(const Job& job) {
  const auto found = by_job_.find(job.id());
  if (found == by_job_.end()) return;
  changed_jobs_.insert(job.id());
  if (job.record.state() < proto::Job::ENDING) return;
  for (const ClientId client : std::set(found->second)) {
    responses_.emplace_back(client, answer::revoked(client::result_of(job.record)));
    detach(client);
  }
}

Time AllocationManager::process_timers() {
  if (orphans_due_ <= manager_.now()) end_orphans();
  for (const JobId id : std::exchange(changed_jobs_, {})) {
    Job* job = manager_.queue().find(id);
    if (!by_job_.contains(id) || !job->is(proto::Job::RUNNING) || !job->unconfirmed_nodes.empty())
      continue;
    for (const ClientId client : by_job_[id]) serve(client, clients_[client], *job);
  }
  while (!explanations_due_.empty() && explanations_due_.begin()->first <= manager_.now()) {
    const ClientId client = explanations_due_.extract(explanations_due_.begin()).value().second;
    explain(client, clients_[client]);
  }
  return std::min(orphans_due_,
                  explanations_due_.empty() ? never : explanations_due_.begin()->first);
}

void AllocationManager::explain(ClientId client, const ClientState& state) {
  const Job& job = *manager_.queue().find(state.job);
  const std::string label = client::label_of(job.record);
  if (job.is(proto::Job::PENDING)) {
    responses_.emplace_back(client, answer::notice(fmt::format("{}. See 'ramify explain {}'",
                                                               reason_(job.record), label)));
  } else if (state.step_was_tried && state.step && !state.step_is_granted) {
    std::vector<std::string> others;
    for (const proto::JobStep& step : job.record.steps()) {
      if (step.holds_cpus()) others.push_back(fmt::format("{}.{}", label, step.number()));
    }
    responses_.emplace_back(
        client,
        answer::notice(fmt::format(
            "the step waits for its job's CPUs or GPUs, held by {}. To share them, use --overlap",
            list_of(std::move(others)))));
  }
}

void AllocationManager::end_orphans() {
  orphans_due_ = never;
  std::set<std::string> held_steps;
  std::set<JobId> held_jobs;
  for (const auto& [client, state] : clients_) {
    if (state.step) held_steps.insert(state.step->token());
    if (state.holds_job) held_jobs.insert(state.job);
  }
  for (auto& [id, job] : manager_.queue().jobs()) {
    for (const proto::JobStep& step :
         std::vector(job.record.steps().begin(), job.record.steps().end())) {
      if (held_steps.contains(step.token())) continue;
      end_step(job, step.token(),
               client_lost("its launcher did not return after the controller's restart"));
    }
    const bool stands_alone = job.record.outlives_client() && job.is(proto::Job::RUNNING);
    if (job.record.is_batch() || stands_alone || held_jobs.contains(id)) continue;
    manager_.end(job,
                 client::cancellation("was given up: the command that held it did not return after "
                                      "the controller's restart"));
  }
}

}  // namespace ramify::controller
