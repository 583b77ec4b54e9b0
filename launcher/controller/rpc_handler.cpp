#include "launcher/controller/rpc_handler.h"

#include <algorithm>
#include <utility>

#include "launcher/controller/reports.h"

namespace ramify::controller {

constexpr Duration allocation_explanation_delay{500};
constexpr std::chrono::seconds wait_explanation_delay{3};

// A large database is not checked at the start, so a request may be the first to meet its damage.
void RpcHandler::on_request(ClientId client, const RpcRequest& rpc) {
  const Status handled = reading_database([&] { return dispatch(client, rpc); });
  if (!handled) responses_.add(client, handled);
}

Status RpcHandler::dispatch(ClientId client, const RpcRequest& rpc) {
  if (rpc.token().empty())
    return fail("the controller cannot read that request. Use its Ramify, or run 'ramify reload'");
  manager_.review_queue();  // An earlier event of this cycle may have changed why jobs wait.
  if (auto answered = queries_.answer(rpc)) {
    return std::move(*answered).map(
        [&](RpcResponse response) { responses_.add(client) = std::move(response); });
  }
  switch (rpc.kind_case()) {
    case RpcRequest::kSubmit: return submit(client, rpc);
    case RpcRequest::kStep:
      if (rpc.step().job().empty()) return allocations_.grant_system_step(client);
      explanations_due_.emplace(manager_.now() + allocation_explanation_delay, client);
      return finder_.find_one(rpc.step().job()).map([&](const proto::Job& job) {
        manager_.keep_apart(JobId{job.id()});
        allocations_.attach(client, job, rpc.step());
      });
    case RpcRequest::kGrow:  // If the job is gone, the client is told that instead.
      if (const JobId id{rpc.grow().job()}; manager_.queue().find(id))
        *responses_.add(client).mutable_grown() = manager_.job_for_steps(id).grow_step(rpc.grow());
      break;
    case RpcRequest::kStepRestarts:
      if (const JobId id{rpc.step_restarts().job()}; manager_.queue().find(id))
        manager_.job_for_steps(id).log_restarts(rpc.step_restarts());
      responses_.add(client).mutable_restarts_logged();
      break;
    case RpcRequest::kCompletion: {
      allocations_.on_completion(client, rpc.completion());
      const Job* job = manager_.queue().find(JobId{rpc.completion().job()});
      if (job && rpc.completion().has_job_result()) {
        responses_.add(client).set_accepted(rpc.completion().job());
        add_waiter(client, RangeSet<JobId>(ids_of(job->record())));
      } else {
        responses_.add(client).mutable_done();
      }
      break;
    }
    case RpcRequest::kWait: return wait(client, rpc);
    case RpcRequest::kAdopt: return adopt(client, rpc.adopt());
    default: changes_.on_request(client, rpc);
  }
  return {};
}

// A submission has a transaction of its own, so that it can be refused if the disk is full.
Status RpcHandler::submit(ClientId client, const RpcRequest& rpc) {
  const proto::Submission& submission = rpc.submit();
  std::optional<JobId> id = database_.find_submission(rpc.token());
  if (!id) {
    if (is_closed_) return fail("the cluster is going down, and takes no more jobs");
    const auto depends_on = finder_.resolve_dependencies(submission.dependencies());
    if (!depends_on) return fail(depends_on.error());
    auto jobs = manager_.validate(submission, *depends_on);
    if (!jobs) return fail(jobs.error());
    if (submission.dry_run()) {
      responses_.add(client).mutable_done();
      return {};
    }
    for (proto::Job& job : *jobs) {
      job.set_token(rpc.token());
      job.set_submitter(rpc.caller());
    }
    if (const Status saved = database_.submit(*jobs, submission.script()); !saved)
      return fail("the job was not accepted: {}", saved.error().message);
    id = JobId{jobs->front().id()};
    manager_.enqueue(std::move(*jobs));
  }
  responses_.add(client).set_accepted(number(*id));
  if (submission.job().is_batch()) return {};
  allocations_.attach(client, finder_.find_one(std::to_string(number(*id))).value());
  explanations_due_.emplace(manager_.now() + allocation_explanation_delay, client);
  return {};
}

// A wait that names no job is for those that were in the queue when it first came. They are saved,
// since it comes again after a reload, when some may have failed and others been submitted.
Status RpcHandler::wait(ClientId client, const RpcRequest& rpc) {
  const JobSelection& selection = rpc.wait();
  auto ids = finder_.ids_named(selection);
  if (!ids) return fail(ids.error());
  if (selection.jobs().empty()) {
    if (const auto earlier = database_.find_response(rpc.token())) {
      *ids = load_ranges<JobId>(earlier->awaited_jobs());
    } else if (RpcResponse record; !ids->empty()) {
      store_ranges(*ids, *record.mutable_awaited_jobs());
      database_.add_response(rpc.token(), std::move(record));
    }
  }
  for (const Job* job : manager_.queue().records_with(*ids)) {
    if (label_of(job->record()) == selection.own_job() && ids->contains(job->id()))
      return fail("job {} cannot wait for itself", selection.own_job());
  }
  add_waiter(client, *ids);
  explanations_due_.emplace(manager_.now() + wait_explanation_delay, client);
  return {};
}

void RpcHandler::add_waiter(ClientId client, const RangeSet<JobId>& ids) {
  RangeSet<JobId> unended;
  RangeSet<JobId> failures;
  for (const Range range : ids.ranges()) {
    std::uint32_t ended = range.size();
    for (const Job* job : manager_.queue().records_with(RangeSet<JobId>(range))) {
      if (job->is(proto::Job::ENDED)) continue;
      const Range its = ids_of(job->record());
      const Range both{std::max(its.first, range.first), std::min(its.end, range.end)};
      unended.insert(both);
      ended -= both.size();
    }
    if (ended > 0 && failures.empty()) failures = finder_.failures_among(range);
  }
  waiters_.add(client, unended,
               failures.empty() ? std::nullopt : std::optional(finder_.first_of(failures)));
}

Status RpcHandler::adopt(ClientId client, const proto::AdoptionRequest& request) {
  const auto job = finder_.find_one(request.job());
  if (!job) return fail(job.error());
  if (job->state() != proto::Job::RUNNING) {
    return fail("job {} is {}, and only a running job can adopt", request.job(), state_of(*job));
  }
  for (const NodeAllocation& held : job->nodes()) {
    const NodeId node = *manager_.inventory().find(held.name());
    if (node_manager_.machine_of(node) != request.machine()) continue;
    proto::NodeCommand command;
    command.mutable_adopt()->set_job(job->id());
    command.mutable_adopt()->set_pid(request.pid());
    command.mutable_adopt()->set_client(number(client));
    node_manager_.send_command(node, command);
    adopters_[client] = node;
    return {};
  }
  return fail("job {} runs on {}, and not on this host. Run 'ramify adopt' where the process is",
              request.job(), client::hosts_of(job->nodes()));
}

void RpcHandler::on_adopted(const proto::Adoption& adoption) {
  const ClientId client{adoption.client()};
  if (adopters_.erase(client) > 0)
    responses_.add(client, adoption.error().empty() ? Status() : fail("{}", adoption.error()));
}

void RpcHandler::on_disconnect(ClientId client, const Error& error) {
  allocations_.on_disconnect(client, error);
  waiters_.remove(client);
  adopters_.erase(client);
}

void RpcHandler::on_job_change(const Job& job) {
  allocations_.on_job_change(job);
  if (job.is(proto::Job::ENDED)) waiters_.on_job_end(job.record());
}

Time RpcHandler::process_timers() {
  std::erase_if(adopters_, [&](const auto& adopter) {
    if (manager_.node_table()[adopter.second].state == NodeState::up) return false;
    responses_.add(adopter.first).set_error("this host's node daemon has been lost");
    return true;
  });
  const Time due = allocations_.process_timers();
  while (!explanations_due_.empty()) {
    const auto [time, client] = *explanations_due_.begin();
    // A client that has been served needs no cycle at that time.
    if (manager_.now() < time && awaited_job(client)) return std::min(due, time);
    explanations_due_.erase(explanations_due_.begin());
    explain_wait(client);
  }
  return due;
}

std::optional<JobId> RpcHandler::awaited_job(ClientId client) const {
  const auto allocation = allocations_.awaited_job(client);
  return allocation ? allocation : waiters_.awaited_job(client);
}

void RpcHandler::explain_wait(ClientId client) {
  manager_.review_queue();
  const bool is_allocation = allocations_.awaited_job(client).has_value();
  const auto id = awaited_job(client);
  const Job* job = id ? manager_.queue().record_with(*id) : nullptr;
  if (!job) return;
  const std::string label = label_of(job->record());
  const std::string others = name_steps_with_cpus(*job);
  if (job->is(proto::Job::PENDING)) {
    const std::string advice = is_allocation ? fmt::format(". See 'ramify explain {}'", label) : "";
    const proto::Job task = narrowed_to(job->record(), {number(*id), number(*id) + 1});
    responses_.add(client).set_notice(describe_wait(manager_, task) + advice);
  } else if (const auto silence = manager_.describe_silence(*job)) {
    responses_.add(client).set_notice(*silence);
  } else if (is_allocation && job->record().suspended()) {
    responses_.add(client).set_notice(
        fmt::format("the step waits for 'scontrol resume {0}', since job {0} is suspended", label));
  } else if (is_allocation && job->is_ready() && !others.empty()) {
    responses_.add(client).set_notice(fmt::format(
        "the step waits for its job's CPUs or GPUs, held by {}. To share them, use --overlap",
        others));
  }
}

void RpcHandler::close(const std::string& user) {
  is_closed_ = true;
  for (const auto& [id, job] : manager_.queue().jobs()) {
    if (!job.is(proto::Job::PENDING) || !job.record().is_batch())
      manager_.end(id, make_result(JobResult::CLUSTER_DOWN, {.user = user}));
  }
}

void RpcHandler::reject_waiters() {
  waiters_.reject_all(
      {"the cluster has gone down. Pending jobs stay queued for the next 'ramify up'"});
}

}  // namespace ramify::controller
