#include "launcher/controller/rpc_handler.h"

#include "base/text.h"
#include "launcher/controller/listing.h"

namespace ramify::controller {
namespace {

constexpr std::chrono::seconds wait_explanation_delay{3};
constexpr std::uint32_t max_ended_listed = 100'000;

std::optional<proto::RpcResponse> at_once() { return answer::done(); }
std::optional<proto::RpcResponse> later() { return std::nullopt; }

bool names_job(const proto::JobSelection& selection, std::uint32_t id) {
  return std::ranges::any_of(selection.jobs(),
                             [plain = std::to_string(id)](const std::string& name) {
                               return name == plain || name == plain + "+0";
                             });
}

}  // namespace

RpcHandler::RpcHandler(JobManager& manager, Database& database, NodeManager& node_manager,
                       ResponseQueue& responses)
    : manager_(manager),
      database_(database),
      node_manager_(node_manager),
      responses_(responses),
      allocations_(manager, node_manager, responses,
                   [this](const proto::Job& job) { return reports().reason(job); }),
      waiters_(responses) {}

Reports RpcHandler::reports() const {
  const bool awaits_nodes = pause_.empty() && manager_.node_table().awaits_any();
  return {manager_, awaits_nodes ? "nodes have yet to report to the restarted controller" : pause_};
}

void RpcHandler::on_request(ClientId client, const proto::RpcRequest& rpc) {
  const Reply reply = dispatch(client, rpc);
  if (!reply) {
    responses_.emplace_back(client, answer::error(reply.error().message));
  } else if (*reply) {
    responses_.emplace_back(client, **reply);
  }
}

RpcHandler::Reply RpcHandler::dispatch(ClientId client, const proto::RpcRequest& rpc) {
  switch (rpc.kind_case()) {
    case proto::RpcRequest::kSubmit: return submit(client, rpc);
    case proto::RpcRequest::kStep: return allocations_.request_step(client, rpc.step()).map(later);
    case proto::RpcRequest::kCompletion: {
      allocations_.on_completion(client, rpc.completion());
      const Job* job = manager_.queue().find(JobId{rpc.completion().job()});
      if (!job || !rpc.completion().ends_job()) return at_once();
      waiters_.add(client, {&job->record, 1});
      return later();
    }
    case proto::RpcRequest::kWait: return wait(client, rpc.wait()).map(later);
    case proto::RpcRequest::kCancel: return cancel(client, rpc).map(at_once);
    case proto::RpcRequest::kHold: return set_held(rpc.hold(), true, rpc.caller()).map(at_once);
    case proto::RpcRequest::kRelease:
      return set_held(rpc.release(), false, rpc.caller()).map(at_once);
    case proto::RpcRequest::kRequeue:
      return change_each(rpc.requeue().jobs(), "requeued",
                         [&](Job& job) {
                           return manager_.requeue(job, rpc.requeue().requeue(), rpc.caller());
                         })
          .map(at_once);
    case proto::RpcRequest::kUpdate:
      return change_each(rpc.update().jobs(), "updated",
                         [&](Job& job) { return manager_.update(job, rpc.update(), rpc.caller()); })
          .map(at_once);
    case proto::RpcRequest::kDrain: return drain(rpc).map(at_once);
    case proto::RpcRequest::kReserve: return manager_.reserve(rpc.reserve()).map(at_once);
    case proto::RpcRequest::kUnreserve:
      return manager_.unreserve(rpc.unreserve(), "was deleted by " + rpc.caller()).map(at_once);
    case proto::RpcRequest::kAdopt: return adopt(client, rpc.adopt()).map(later);
    case proto::RpcRequest::kListJobs: return list_jobs(rpc.list_jobs());
    case proto::RpcRequest::kScriptOf: return script_of(rpc.script_of());
    case proto::RpcRequest::kListNodes: return answer::listing(reports().list_nodes());
    default:
      return query(rpc).map([](std::string json) {
        proto::RpcResponse response;
        response.set_json(std::move(json));
        return std::optional(response);
      });
  }
}

Result<std::string> RpcHandler::query(const proto::RpcRequest& rpc) {
  const Queue& queue = manager_.queue();
  switch (rpc.kind_case()) {
    case proto::RpcRequest::kJobs:
      return select(rpc.jobs()).map([&](const auto& jobs) {
        return reports().jobs(jobs, rpc.jobs().folds());
      });
    case proto::RpcRequest::kNodes: return reports().nodes();
    case proto::RpcRequest::kReservations: return reports().reservations();
    case proto::RpcRequest::kPlan: return reports().plan();
    case proto::RpcRequest::kExplain:
      // For an array, the first task that waits.
      return queue.select(rpc.explain()).map([&](const std::vector<proto::Job>& jobs) {
        const auto waiting = std::ranges::find(jobs, proto::Job::PENDING, &proto::Job::state);
        return reports().explanation(waiting == jobs.end() ? jobs.front() : *waiting);
      });
    case proto::RpcRequest::kLog:
      return queue.select(rpc.log()).map([&](const std::vector<proto::Job>& jobs) {
        return Reports::event_log(jobs, [&](JobId job) { return database_.events_of(job); });
      });
    default: return fail("this controller does not know that call. Restart it with this Ramify");
  }
}

RpcHandler::Reply RpcHandler::list_jobs(const proto::JobSelection& selection) {
  proto::JobSelection whole_jobs = selection;
  for (const std::string& name : selection.jobs()) {
    const auto owner = manager_.queue().owner_of(name);
    if (owner && !names_job(whole_jobs, *owner)) whole_jobs.add_jobs(std::to_string(*owner));
  }
  return select(whole_jobs).map([&](const std::vector<proto::Job>& jobs) {
    proto::Listing listing = reports().list_jobs(jobs);
    for (proto::Listing::Entry& entry : *listing.mutable_jobs()) {
      if (!selection.with_steps() || entry.job().next_step() == 0) continue;
      for (proto::JobStep& step : database_.ended_steps_of(JobId{entry.job().id()})) {
        const bool is_of_this_run = step.number() < entry.job().next_step();
        if (is_of_this_run) *entry.add_ended_steps() = std::move(step);
      }
    }
    return std::optional(answer::listing(by_component(std::move(listing), selection)));
  });
}

RpcHandler::Reply RpcHandler::script_of(std::string_view name) {
  const auto jobs = manager_.queue().select(name);
  if (!jobs) return fail(jobs.error());
  const auto live = std::ranges::find_if(*jobs, [](const proto::Job& job) {
    return job.is_batch() && job.state() != proto::Job::ENDED;
  });
  if (live == jobs->end())
    return fail("job {} has no script. Only a batch job has, until it ends", name);
  proto::RpcResponse response;
  response.set_script(database_.script_of(*live).text());
  return response;
}

// With no names, all that have not ended, but for the caller's own.
Result<std::vector<proto::Job>> RpcHandler::select(const proto::JobSelection& selection) const {
  if (selection.all()) return manager_.queue().with_history(max_ended_listed);
  std::vector<proto::Job> jobs;
  for (const std::string& name : selection.jobs()) {
    auto named = manager_.queue().select(name);
    // A component's id is not unknown, and does no harm beside that of its job.
    const auto owner = named ? std::nullopt : manager_.queue().owner_of(name);
    if (owner ? names_job(selection, *owner) : !named && selection.skips_unknown()) continue;
    if (!named) return named;
    std::ranges::move(*named, std::back_inserter(jobs));
  }
  if (!selection.jobs().empty()) return jobs;
  for (const auto& [id, job] : manager_.queue().jobs()) {
    if (client::label_of(job.record) != selection.own_job()) jobs.push_back(job.record);
  }
  return jobs;
}

RpcHandler::Reply RpcHandler::submit(ClientId client, const proto::RpcRequest& rpc) {
  std::optional<JobId> id = database_.find_token(rpc.submit().job().token());
  if (!id) {
    if (is_closed_) return fail("the cluster is going down, and takes no more jobs");
    auto jobs = manager_.validate(rpc.submit());
    if (!jobs) return fail(jobs.error());
    if (rpc.submit().dry_run()) return at_once();
    for (proto::Job& job : *jobs) job.set_submitter(rpc.caller());
    if (const Status saved = database_.submit(*jobs, rpc.submit().script()); !saved) {
      return fail("the job was not accepted: {}", saved.error().message);
    }
    id = JobId{jobs->front().id()};
    manager_.enqueue(std::move(*jobs));
  }
  proto::RpcResponse accepted;
  accepted.set_accepted(number(*id));
  responses_.emplace_back(client, std::move(accepted));
  if (!rpc.submit().job().is_batch()) {
    allocations_.hold_job(client, manager_.queue().select_one(std::to_string(number(*id))).value());
  }
  return later();
}

Status RpcHandler::wait(ClientId client, const proto::JobSelection& selection) {
  const auto jobs = select(selection);
  if (!jobs) return fail(jobs.error());
  if (std::ranges::count(*jobs, selection.own_job(), client::label_of) > 0) {
    return fail("job {} cannot wait for itself", selection.own_job());
  }
  waiters_.add(client, *jobs);
  explanations_due_.emplace_back(manager_.now() + wait_explanation_delay, client);
  return {};
}

Status RpcHandler::cancel(ClientId client, const proto::RpcRequest& rpc) {
  proto::JobSelection whole_jobs = rpc.cancel();
  whole_jobs.clear_jobs();
  std::vector<std::string> steps;
  for (const std::string& name : rpc.cancel().jobs()) {
    const std::size_t dot = name.find('.');
    if (dot == npos || name.ends_with(".batch")) {
      whole_jobs.add_jobs(name.substr(0, dot));
    } else {
      steps.push_back(name);
    }
  }
  const auto jobs =
      whole_jobs.jobs().empty() && !steps.empty() ? std::vector<proto::Job>() : select(whole_jobs);
  if (!jobs) {
    return fail("{}{}", jobs.error().message,
                rpc.cancel().jobs_size() > 1 ? ". Nothing was cancelled" : "");
  }
  for (const proto::Job& record : *jobs) {
    Job* job = manager_.queue().find(JobId{record.id()});
    if (job && rpc.cancel().has_signal()) {
      manager_.signal(*job, rpc.cancel().signal());
    } else if (job) {
      manager_.cancel(*job, rpc.caller());
    } else if (jobs->size() == 1) {
      responses_.emplace_back(
          client, answer::notice(fmt::format("job {} has ended already: {}",
                                             client::label_of(record), client::state_of(record))));
    }
  }
  for (const std::string& name : steps) {
    if (Status cancelled = cancel_step(name, rpc); !cancelled) return cancelled;
  }
  return {};
}

Status RpcHandler::cancel_step(std::string_view name, const proto::RpcRequest& rpc) {
  const std::size_t dot = name.find('.');
  const auto step = parse_number<std::uint32_t>(name.substr(dot + 1));
  if (!step) return fail("{} is not a step that can be cancelled, such as 17.0", quote(name));
  const auto record = manager_.queue().select_one(name.substr(0, dot));
  if (!record) return fail(record.error());
  Job* job = manager_.queue().find(JobId{record->id()});
  if (!job) return fail("step {} is not running: its job has ended", name);
  if (!rpc.cancel().has_signal()) return allocations_.cancel_step(*job, *step, rpc.caller());
  if (std::ranges::count(job->record.steps(), *step, &proto::JobStep::number) == 0)
    return fail("step {} is not running", name);
  allocations_.signal_steps(*job, rpc.cancel().signal().number(), step);
  return {};
}

Status RpcHandler::change_each(const proto::JobSelection& selection, std::string_view done,
                               const std::function<Status(Job&)>& change) {
  const auto jobs = select(selection);
  if (!jobs) return fail(jobs.error());
  const auto has_ended = [](const proto::Job& job) { return job.state() == proto::Job::ENDED; };
  if (!jobs->empty() && std::ranges::all_of(*jobs, has_ended))
    return fail("job {} has ended, and cannot be {}. Submit it anew",
                client::label_of(jobs->front()), done);
  Status outcome;
  for (const proto::Job& record : *jobs) {
    if (has_ended(record)) continue;
    const Status changed = change(*manager_.queue().find(JobId{record.id()}));
    if (outcome) outcome = changed;
  }
  return outcome;
}

Status RpcHandler::set_held(const proto::JobSelection& selection, bool held,
                            std::string_view caller) {
  const auto jobs = select(selection);
  if (!jobs) return fail(jobs.error());
  bool any_waits = false;
  for (const proto::Job& record : *jobs) {
    if (record.state() != proto::Job::PENDING) continue;
    any_waits = true;
    manager_.set_held(*manager_.queue().find(JobId{record.id()}), held, caller);
  }
  if (any_waits || jobs->empty()) return {};
  return fail("job {} is {}, and only a pending job can be {}", client::label_of(jobs->front()),
              client::state_of(jobs->front()), held ? "held" : "released");
}

Status RpcHandler::drain(const proto::RpcRequest& rpc) {
  return manager_.inventory()
      .named_or_all(rpc.drain().hosts())
      .map([&](const sched::NodeSet& nodes) {
        manager_.drain(nodes, rpc.drain().reason());
        if (rpc.drain().reason().empty()) node_manager_.restart_daemons(nodes);
      });
}

Status RpcHandler::adopt(ClientId client, const proto::AdoptionRequest& request) {
  const auto record = manager_.queue().select_one(request.job());
  if (!record) return fail(record.error());
  if (record->state() != proto::Job::RUNNING) {
    return fail("job {} is {}, and only a running job can adopt", request.job(),
                client::state_of(*record));
  }
  for (const proto::NodeAllocation& part : record->nodes()) {
    const NodeId node = *manager_.inventory().find(part.name());
    if (node_manager_.machine_of(node) != request.machine()) continue;
    proto::NodeCommand command;
    command.mutable_adopt()->set_job(record->id());
    command.mutable_adopt()->set_pid(request.pid());
    command.mutable_adopt()->set_client(number(client));
    node_manager_.send_command(node, command);
    adopters_[client] = node;
    return {};
  }
  return fail("job {} runs on {}, and not on this host. Run 'ramify adopt' where the process is",
              request.job(), client::hosts_of(record->nodes()));
}

void RpcHandler::on_adopted(const proto::Adoption& adoption) {
  const ClientId client{adoption.client()};
  if (adopters_.erase(client) == 0) return;
  responses_.emplace_back(
      client, adoption.error().empty() ? answer::done() : answer::error(adoption.error()));
}

void RpcHandler::on_disconnect(ClientId client) {
  allocations_.on_disconnect(client);
  waiters_.remove(client);
  adopters_.erase(client);
}

void RpcHandler::on_job_change(const Job& job) {
  allocations_.on_job_change(job);
  if (job.is(proto::Job::ENDED)) waiters_.on_job_ended(job.record);
}

Time RpcHandler::process_timers() {
  std::erase_if(adopters_, [&](const auto& adopter) {
    if (manager_.node_table()[adopter.second].state == NodeTable::NodeState::up) return false;
    responses_.emplace_back(adopter.first, answer::error("this host's node daemon has been lost"));
    return true;
  });
  for (; !explanations_due_.empty() && explanations_due_.front().first <= manager_.now();
       explanations_due_.pop_front()) {
    const ClientId client = explanations_due_.front().second;
    const Job* job = manager_.queue().find(waiters_.first_of(client).value_or(JobId{}));
    if (job && job->is(proto::Job::PENDING)) {
      responses_.emplace_back(client, answer::notice(reports().reason(job->record)));
    }
  }
  return std::min(allocations_.process_timers(),
                  explanations_due_.empty() ? never : explanations_due_.front().first);
}

void RpcHandler::close(std::string_view caller) {
  is_closed_ = true;
  const proto::JobResult result =
      client::cancellation(fmt::format("was cancelled when {} took the cluster down", caller));
  for (auto& [id, job] : manager_.queue().jobs()) {
    if (!job.is(proto::Job::PENDING) || !job.record.is_batch()) manager_.end(job, result);
  }
}

void RpcHandler::reject_waiters() {
  waiters_.reject_all(
      "the cluster has gone down. Pending jobs stay queued for the next 'ramify up'");
}

}  // namespace ramify::controller
