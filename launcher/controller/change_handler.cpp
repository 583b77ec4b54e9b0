#include "launcher/controller/change_handler.h"

#include <set>
#include <utility>
#include <vector>

#include "base/text.h"

namespace ramify::controller {
namespace {

constexpr std::size_t max_requeued_records = 100'000;

void keep_first_error(Status& first, Status next) {
  if (first) first = std::move(next);
}

bool is_unended(const proto::Job& job) { return !has_ended(job); }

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

// The response is saved in the same transaction as the change. So a request that is sent again
// either gets that response, or meets a controller that knows nothing of the first attempt.
void ChangeHandler::on_request(ClientId client, const RpcRequest& rpc) {
  if (auto earlier = database_.find_response(rpc.token())) {
    responses_.add(client) = std::move(*earlier);
  } else {
    database_.add_response(rpc.token(), responses_.add(client, change(client, rpc)));
  }
}

Status ChangeHandler::change(ClientId client, const RpcRequest& rpc) {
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

Result<std::vector<JobId>> ChangeHandler::select(const RangeSet<JobId>& ids,
                                                 bool (*is_wanted)(const proto::Job&),
                                                 const DependencySpec& depends_on) {
  return manager_.split_off(ids, depends_on).map([&](std::vector<JobId> live) {
    std::erase_if(live, [&](JobId id) { return !is_wanted(manager_.queue().find(id)->record()); });
    return live;
  });
}

Status ChangeHandler::cancel(ClientId client, const RpcRequest& rpc) {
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
    const proto::Job job = finder_.first_of(*ids);
    responses_.add(client).set_notice(
        fmt::format("job {} has ended already: {}", label_of(job), state_of(job)));
  }
  for (const std::string& name : steps) {
    if (Status cancelled = cancel_step(name, rpc); !cancelled) return cancelled;
  }
  return {};
}

Status ChangeHandler::cancel_step(std::string_view name, const RpcRequest& rpc) {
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
Status ChangeHandler::requeue(const RpcRequest& rpc) {
  JobResult::Requeue terms = rpc.requeue().requeue();
  terms.set_token(rpc.token());
  if (const auto all = finder_.ids_named(rpc.requeue().jobs()); !all) return fail(all.error());
  Status first_error;
  for (const std::string& name : rpc.requeue().jobs().jobs()) {
    JobSelection one;
    one.add_jobs(name);
    const RangeSet<JobId> ids = finder_.ids_named(one).value_or(RangeSet<JobId>());
    const auto live = select(ids, is_unended);
    if (!live) return fail(live.error());
    for (const JobId id : *live)
      keep_first_error(first_error, manager_.requeue(id, terms, rpc.caller()));
    if (live->empty()) keep_first_error(first_error, requeue_ended(ids, terms, rpc.caller()));
  }
  return first_error;
}

Status ChangeHandler::requeue_ended(const RangeSet<JobId>& ids, const JobResult::Requeue& terms,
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

Status ChangeHandler::update(const proto::JobUpdate& update, const std::string& user) {
  const auto depends_on = finder_.resolve_dependencies(update.dependencies());
  if (!depends_on) return fail(depends_on.error());
  const auto ids = finder_.ids_named(update.jobs());
  if (!ids) return fail(ids.error());
  const auto live = select(*ids, is_unended, *depends_on);
  if (!live) return fail(live.error());
  if (live->empty() && !ids->empty()) {
    return fail(ErrorCode::job_ended, "job {} has ended, and cannot be changed. Submit it anew",
                label_of(finder_.first_of(*ids)));
  }
  return manager_.update(*live, update, user, *depends_on);
}

Status ChangeHandler::set_held(const JobSelection& selection, bool held, std::string_view user) {
  const auto ids = finder_.ids_named(selection);
  if (!ids) return fail(ids.error());
  const auto live = select(*ids, is_pending);
  if (!live) return fail(live.error());
  for (const JobId id : *live) manager_.set_held(id, held, user);
  if (ids->empty() || !live->empty()) return {};
  const proto::Job job = finder_.first_of(*ids);
  return fail(has_ended(job) ? ErrorCode::job_ended : ErrorCode::job_started,
              "job {} is {}, and only a pending job can be {}", label_of(job), state_of(job),
              held ? "held" : "released");
}

}  // namespace ramify::controller
