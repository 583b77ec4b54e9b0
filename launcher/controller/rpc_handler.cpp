#include "launcher/controller/rpc_handler.h"

#include <algorithm>

#include "base/text.h"
#include "launcher/controller/reports.h"

namespace ramify::controller {

constexpr Duration allocation_explanation_delay{500};
constexpr std::chrono::seconds wait_explanation_delay{3};

void RpcHandler::on_request(ClientId client, const RpcRequest& rpc) {
  if (const Status handled = dispatch(client, rpc); !handled) responses_.add(client, handled);
}

Status RpcHandler::dispatch(ClientId client, const RpcRequest& rpc) {
  if (rpc.token().empty())
    return fail("the controller cannot read that request. Use the Ramify that started it");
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
        allocations_.attach(client, job, rpc.step());
      });
    case RpcRequest::kGrow:  // If the job is gone, the client is told that instead.
      if (const JobId id{rpc.grow().job()}; manager_.queue().find(id))
        *responses_.add(client).mutable_grown() = manager_.job_for_steps(id).grow_step(rpc.grow());
      break;
    case RpcRequest::kCompletion: {
      allocations_.on_completion(client, rpc.completion());
      const Job* job = manager_.queue().find(JobId{rpc.completion().job()});
      if (job && rpc.completion().has_job_result()) {
        responses_.add(client).set_accepted(rpc.completion().job());
        add_waiter(client, {&job->record(), 1});
      } else {
        responses_.add(client).mutable_done();
      }
      break;
    }
    case RpcRequest::kWait: return wait(client, rpc.wait());
    case RpcRequest::kAdopt: return adopt(client, rpc.adopt());
    default: change_once(client, rpc);
  }
  return {};
}

// The response is saved in the same transaction as the change. So a request that is sent again
// either gets that response, or meets a controller that knows nothing of the first attempt.
void RpcHandler::change_once(ClientId client, const RpcRequest& rpc) {
  if (auto earlier = database_.find_response(rpc.token())) {
    responses_.add(client) = std::move(*earlier);
  } else {
    database_.add_response(rpc.token(), responses_.add(client, change(client, rpc)));
  }
}

Status RpcHandler::change(ClientId client, const RpcRequest& rpc) {
  switch (rpc.kind_case()) {
    case RpcRequest::kCancel: return cancel(client, rpc);
    case RpcRequest::kHold: return set_held(rpc.hold(), true, rpc.caller());
    case RpcRequest::kRelease: return set_held(rpc.release(), false, rpc.caller());
    case RpcRequest::kRequeue: return requeue(rpc);
    case RpcRequest::kUpdate: {
      const auto depends_on = finder_.resolve_dependencies(rpc.update().dependencies());
      if (!depends_on) return fail(depends_on.error());
      return change_each(rpc.update().jobs(), [&](JobId id) {
        return manager_.update(id, rpc.update(), rpc.caller(), *depends_on);
      });
    }
    case RpcRequest::kDrain:
      return manager_.inventory().named_or_all(rpc.drain().hosts()).map([&](const auto& nodes) {
        manager_.drain(nodes, rpc.drain().reason());
        if (rpc.drain().reason().empty()) node_manager_.restart_daemons(nodes);
      });
    case RpcRequest::kReserve: return manager_.reserve(rpc.reserve());
    case RpcRequest::kUnreserve:
      return manager_.unreserve(make_result(JobResult::RESERVATION_DELETED,
                                            {.user = rpc.caller(), .name = rpc.unreserve()}));
    default: return fail("this controller does not know that call. Restart it with this Ramify");
  }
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

Status RpcHandler::wait(ClientId client, const JobSelection& selection) {
  const auto jobs = finder_.select(selection);
  if (!jobs) return fail(jobs.error());
  if (std::ranges::count(*jobs, selection.own_job(), label_of) > 0)
    return fail("job {} cannot wait for itself", selection.own_job());
  add_waiter(client, *jobs);
  explanations_due_.emplace(manager_.now() + wait_explanation_delay, client);
  return {};
}

void RpcHandler::add_waiter(ClientId client, std::span<const proto::Job> jobs) {
  Waiter& waiter = waiters_[client];
  for (const proto::Job& job : jobs) waiter.jobs.insert(JobId{job.id()});
  update_waiter(client, jobs);
}

// Takes note of those of `jobs` that have ended. After the last, it responds and drops the waiter.
void RpcHandler::update_waiter(ClientId client, std::span<const proto::Job> jobs) {
  Waiter& waiter = waiters_.at(client);
  for (const proto::Job& job : jobs) {
    const bool was_awaited = has_ended(job) && waiter.jobs.erase(JobId{job.id()}) > 0;
    if (!was_awaited || !has_failed(job) || waiter.failed_job < job.id()) continue;
    waiter.failed_job = job.id();
    waiter.failure = end_of(job);
  }
  if (waiter.jobs.empty())
    *responses_.add(client).mutable_waited() = waiters_.extract(client).mapped().failure;
}

Status RpcHandler::cancel(ClientId client, const RpcRequest& rpc) {
  JobSelection whole_jobs = rpc.cancel();
  whole_jobs.clear_jobs();
  std::vector<std::string> steps;
  for (const std::string& name : rpc.cancel().jobs()) {
    const std::size_t dot = name.find('.');
    dot == npos || name.ends_with(".batch") ? whole_jobs.add_jobs(name.substr(0, dot))
                                            : steps.push_back(name);
  }
  const auto jobs =
      whole_jobs.jobs().empty() && !steps.empty() ? Jobs() : finder_.select(whole_jobs);
  const char* consequence = rpc.cancel().jobs_size() > 1 ? ". Nothing was cancelled" : "";
  if (!jobs) return fail(jobs.error().code, "{}{}", jobs.error().message, consequence);
  for (const proto::Job& job : *jobs) {
    if (const JobId id{job.id()}; manager_.queue().find(id)) {
      rpc.cancel().has_signal() ? manager_.signal(id, rpc.cancel().signal())
                                : manager_.cancel(id, rpc.caller());
    } else if (jobs->size() == 1 && !rpc.cancel().skips_unknown()) {
      responses_.add(client).set_notice(
          fmt::format("job {} has ended already: {}", label_of(job), state_of(job)));
    }
  }
  for (const std::string& name : steps) {
    if (Status cancelled = cancel_step(name, rpc); !cancelled) return cancelled;
  }
  return {};
}

Status RpcHandler::cancel_step(std::string_view name, const RpcRequest& rpc) {
  const std::size_t dot = name.find('.');
  const auto wanted = parse_number<std::uint32_t>(name.substr(dot + 1));
  if (!wanted) return fail("{} is not a step that can be cancelled, such as 17.0", quote(name));
  const auto record = finder_.find_one(name.substr(0, dot));
  if (!record) return fail(record.error());
  const JobId id{record->id()};
  if (!manager_.queue().find(id))
    return fail(ErrorCode::unknown_job, "step {} is not running: its job has ended", name);
  Job& job = manager_.job_for_steps(id);
  const auto step = job.steps().find(*wanted);
  if (step == job.steps().end()) {
    return fail(ErrorCode::unknown_job,
                "step {} is not running. 'ramify log {}' tells of its job's steps", name,
                label_of(*record));
  }
  if (!rpc.cancel().has_signal()) return allocations_.cancel_step(job, step->second, rpc.caller());
  allocations_.signal_steps(job, rpc.cancel().signal().number(), wanted);
  return {};
}

// The tasks of an array that have ended run again only if all of its tasks have, or by their names.
Status RpcHandler::requeue(const RpcRequest& rpc) {
  JobResult::Requeue terms = rpc.requeue().requeue();
  terms.set_token(rpc.token());
  const auto requeue_job = [&](const proto::Job& job) -> Status {
    const Job* live = manager_.queue().find(JobId{job.id()});
    if (live && !live->is(proto::Job::ENDED))
      return manager_.requeue(live->id(), terms, rpc.caller());
    if (job.is_batch() && !database_.has_script(job)) {
      return fail(ErrorCode::job_ended,
                  "job {} has ended, and its script is no longer kept. Submit it anew",
                  label_of(job));
    }
    return manager_.requeue_ended(job, finder_.failures_among(job.dependencies()), terms,
                                  rpc.caller());
  };
  if (const auto all = finder_.select(rpc.requeue().jobs()); !all) return fail(all.error());
  Status first_error;
  for (const std::string& name : rpc.requeue().jobs().jobs()) {
    const Jobs jobs = finder_.find(name).value_or(Jobs());
    const bool is_over = std::ranges::all_of(jobs, has_ended);
    for (const proto::Job& job : jobs) {
      const Status requeued = is_over || !has_ended(job) ? requeue_job(job) : Status();
      if (first_error) first_error = requeued;
    }
  }
  return first_error;
}

Status RpcHandler::change_each(const JobSelection& selection,
                               const std::function<Status(JobId)>& action) {
  const auto jobs = finder_.select(selection);
  if (!jobs) return fail(jobs.error());
  if (!jobs->empty() && std::ranges::all_of(*jobs, has_ended)) {
    return fail(ErrorCode::job_ended, "job {} has ended, and cannot be changed. Submit it anew",
                label_of(jobs->front()));
  }
  Status first_error;
  for (const proto::Job& job : *jobs) {
    const Status changed = has_ended(job) ? Status() : action(JobId{job.id()});
    if (first_error) first_error = changed;
  }
  return first_error;
}

Status RpcHandler::set_held(const JobSelection& selection, bool held, std::string_view user) {
  const auto jobs = finder_.select(selection);
  if (!jobs) return fail(jobs.error());
  for (const proto::Job& job : *jobs) {
    if (is_pending(job)) manager_.set_held(JobId{job.id()}, held, user);
  }
  if (jobs->empty() || std::ranges::any_of(*jobs, is_pending)) return {};
  return fail(has_ended(jobs->front()) ? ErrorCode::job_ended : ErrorCode::job_started,
              "job {} is {}, and only a pending job can be {}", label_of(jobs->front()),
              state_of(jobs->front()), held ? "held" : "released");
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
  waiters_.erase(client);
  adopters_.erase(client);
}

void RpcHandler::on_job_change(const Job& job) {
  allocations_.on_job_change(job);
  if (!job.is(proto::Job::ENDED)) return;
  for (auto next = waiters_.begin(); next != waiters_.end();)
    update_waiter((next++)->first, {&job.record(), 1});
}

Time RpcHandler::process_timers() {
  std::erase_if(adopters_, [&](const auto& adopter) {
    if (manager_.node_table()[adopter.second].state == NodeState::up) return false;
    responses_.add(adopter.first).set_error("this host's node daemon has been lost");
    return true;
  });
  const Time due = allocations_.process_timers();
  while (!explanations_due_.empty() && explanations_due_.begin()->first <= manager_.now())
    explain_wait(explanations_due_.extract(explanations_due_.begin()).mapped());
  return std::min(due, explanations_due_.empty() ? never : explanations_due_.begin()->first);
}

void RpcHandler::explain_wait(ClientId client) {
  const auto allocation = allocations_.awaited_job(client);
  if (!allocation && !waiters_.contains(client)) return;
  const Job* job = manager_.queue().find(allocation ? *allocation : *waiters_[client].jobs.begin());
  if (!job) return;
  const std::string label = label_of(job->record());
  const std::string others = name_steps_with_cpus(*job);
  if (job->is(proto::Job::PENDING)) {
    const std::string advice = allocation ? fmt::format(". See 'ramify explain {}'", label) : "";
    responses_.add(client).set_notice(describe_wait(manager_, job->record()) + advice);
  } else if (const auto silence = manager_.describe_silence(*job)) {
    responses_.add(client).set_notice(*silence);
  } else if (allocation && job->record().suspended()) {
    responses_.add(client).set_notice(
        fmt::format("the step waits for 'scontrol resume {0}', since job {0} is suspended", label));
  } else if (allocation && job->is_ready() && !others.empty()) {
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
  const Error error{"the cluster has gone down. Pending jobs stay queued for the next 'ramify up'"};
  for (const auto& waiter : std::exchange(waiters_, {})) responses_.add(waiter.first, fail(error));
}

}  // namespace ramify::controller
