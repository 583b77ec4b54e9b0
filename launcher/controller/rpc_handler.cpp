#include "launcher/controller/rpc_handler.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "launcher/controller/reports.h"

namespace ramify::controller {

constexpr Duration allocation_explanation_delay{500};
constexpr std::chrono::seconds wait_explanation_delay{3};
constexpr std::size_t max_requeued_records = 100'000;

namespace {

void keep_first_error(Status& first, Status next) {
  if (first) first = std::move(next);
}

// Nothing says how a job that has been pruned ended.
Status check_dependencies_are_kept(const Jobs& jobs, const JobFinder& finder) {
  std::set<std::uint32_t> checked;
  for (const proto::Job& job : jobs) {
    for (const Dependency& each : job.dependencies()) {
      const std::uint32_t id = each.first_job();
      if (each.kind() == Dependency::SINGLETON || !checked.insert(id).second) continue;
      if (finder.first_in({id, id + 1})) continue;
      return fail(
          ErrorCode::job_ended,
          "job {} depends on job {}, which has been pruned from the history. Submit it anew",
          label_of(job), each.name());
    }
  }
  return {};
}

}  // namespace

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
    case RpcRequest::kUpdate: return update(rpc.update(), rpc.caller());
    case RpcRequest::kDrain:
      return manager_.inventory().named_or_all(rpc.drain().hosts()).map([&](const auto& nodes) {
        manager_.drain(nodes, rpc.drain().reason());
        if (rpc.drain().reason().empty()) node_manager_.restart_daemons(nodes);
      });
    case RpcRequest::kReserve: return manager_.reserve(rpc.reserve());
    case RpcRequest::kUnreserve:
      return manager_.unreserve(make_result(JobResult::RESERVATION_DELETED,
                                            {.user = rpc.caller(), .name = rpc.unreserve()}));
    default:
      return fail(
          "the controller does not know that call. 'ramify reload' moves it to this Ramify");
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
               failures.empty() ? std::nullopt : std::optional(first_of(failures)));
}

proto::Job RpcHandler::first_of(const RangeSet<JobId>& ids) const {
  return finder_.first_in(ids.ranges().front()).value();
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
  const auto ids = whole_jobs.jobs().empty() && !steps.empty() ? RangeSet<JobId>()
                                                               : finder_.ids_named(whole_jobs);
  const auto live = ids.and_then([&](const auto& named) { return manager_.split_off(named); });
  const char* consequence = rpc.cancel().jobs_size() > 1 ? ". Nothing was cancelled" : "";
  if (!live) return fail(live.error().code, "{}{}", live.error().message, consequence);
  for (const JobId id : *live) {
    rpc.cancel().has_signal() ? manager_.signal(id, rpc.cancel().signal())
                              : manager_.cancel(id, rpc.caller());
  }
  if (live->empty() && ids->size() == 1 && !rpc.cancel().skips_unknown()) {
    const proto::Job job = first_of(*ids);
    responses_.add(client).set_notice(
        fmt::format("job {} has ended already: {}", label_of(job), state_of(job)));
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
  if (const auto all = finder_.ids_named(rpc.requeue().jobs()); !all) return fail(all.error());
  Status first_error;
  for (const std::string& name : rpc.requeue().jobs().jobs()) {
    JobSelection one;
    one.add_jobs(name);
    const RangeSet<JobId> ids = finder_.ids_named(one).value_or(RangeSet<JobId>());
    auto live = manager_.split_off(ids);
    if (!live) return fail(live.error());
    std::erase_if(*live,
                  [&](JobId id) { return manager_.queue().find(id)->is(proto::Job::ENDED); });
    for (const JobId id : *live)
      keep_first_error(first_error, manager_.requeue(id, terms, rpc.caller()));
    if (live->empty()) keep_first_error(first_error, requeue_ended(ids, terms, rpc.caller()));
  }
  return first_error;
}

Status RpcHandler::requeue_ended(const RangeSet<JobId>& ids, const JobResult::Requeue& terms,
                                 const std::string& user) {
  Jobs jobs;
  std::uint64_t bytes = 0;
  for (Range rest : ids.ranges()) {
    for (; auto job = finder_.first_in(rest); rest.first = ids_of(jobs.back()).end) {
      bytes += jobs.emplace_back(std::move(*job)).ByteSizeLong();
      if (Status fits = manager_.queue().check_room(jobs.size(), bytes); !fits) return fits;
      if (jobs.size() <= max_requeued_records) continue;
      return fail(
          "at most {} tasks that have run can be requeued at once. Name fewer, as in 17_[0-9]",
          max_requeued_records);
    }
  }
  if (!jobs.empty() && jobs.front().is_batch() && !database_.has_script(jobs.front())) {
    return fail(ErrorCode::job_ended,
                "job {} has ended, and its script is no longer kept. Submit it anew",
                label_of(jobs.front()));
  }
  if (Status kept = check_dependencies_are_kept(jobs, finder_); !kept) return kept;
  Status first_error;
  std::set<std::pair<std::uint32_t, std::uint32_t>> known;  // Tasks mostly share dependencies.
  for (proto::Job& job : jobs) {
    RangeSet<JobId> failed;
    for (const Dependency& each : job.dependencies()) {
      if (known.emplace(each.first_job(), each.end_job()).second)
        failed |= finder_.failures_among(Range{each.first_job(), each.end_job()});
    }
    keep_first_error(first_error, manager_.requeue_ended(std::move(job), failed, terms, user));
  }
  return first_error;
}

// It goes on past a job that cannot be changed, and returns the first error.
Status RpcHandler::update(const proto::JobUpdate& update, const std::string& user) {
  const auto depends_on = finder_.resolve_dependencies(update.dependencies());
  if (!depends_on) return fail(depends_on.error());
  const auto ids = finder_.ids_named(update.jobs());
  if (!ids) return fail(ids.error());
  auto live = manager_.split_off(*ids, *depends_on);
  if (!live) return fail(live.error());
  std::erase_if(*live, [&](JobId id) { return manager_.queue().find(id)->is(proto::Job::ENDED); });
  if (live->empty() && !ids->empty()) {
    return fail(ErrorCode::job_ended, "job {} has ended, and cannot be changed. Submit it anew",
                label_of(first_of(*ids)));
  }
  Status first_error;
  for (const JobId id : *live)
    keep_first_error(first_error, manager_.update(id, update, user, *depends_on));
  return first_error;
}

Status RpcHandler::set_held(const JobSelection& selection, bool held, std::string_view user) {
  const auto ids = finder_.ids_named(selection);
  if (!ids) return fail(ids.error());
  auto live = manager_.split_off(*ids);
  if (!live) return fail(live.error());
  std::erase_if(*live,
                [&](JobId id) { return !manager_.queue().find(id)->is(proto::Job::PENDING); });
  for (const JobId id : *live) manager_.set_held(id, held, user);
  if (ids->empty() || !live->empty()) return {};
  const proto::Job job = first_of(*ids);
  return fail(has_ended(job) ? ErrorCode::job_ended : ErrorCode::job_started,
              "job {} is {}, and only a pending job can be {}", label_of(job), state_of(job),
              held ? "held" : "released");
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
  while (!explanations_due_.empty() && explanations_due_.begin()->first <= manager_.now())
    explain_wait(explanations_due_.extract(explanations_due_.begin()).mapped());
  return std::min(due, explanations_due_.empty() ? never : explanations_due_.begin()->first);
}

void RpcHandler::explain_wait(ClientId client) {
  manager_.review_queue();
  const auto allocation = allocations_.awaited_job(client);
  const auto id = allocation ? allocation : waiters_.awaited_job(client);
  const Job* job = id ? manager_.queue().record_with(*id) : nullptr;
  if (!job) return;
  const std::string label = label_of(job->record());
  const std::string others = name_steps_with_cpus(*job);
  if (job->is(proto::Job::PENDING)) {
    const std::string advice = allocation ? fmt::format(". See 'ramify explain {}'", label) : "";
    const proto::Job task = narrowed_to(job->record(), {number(*id), number(*id) + 1});
    responses_.add(client).set_notice(describe_wait(manager_, task) + advice);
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
  waiters_.reject_all(
      {"the cluster has gone down. Pending jobs stay queued for the next 'ramify up'"});
}

}  // namespace ramify::controller
