#include "launcher/controller/query_handler.h"

#include <algorithm>

#include "launcher/controller/node_listing.h"
#include "launcher/controller/reports.h"

namespace ramify::controller {
namespace {

RpcResponse json_response(std::string json) {
  RpcResponse response;
  response.set_json(std::move(json));
  return response;
}

RpcResponse listing_response(proto::Listing listing) {
  RpcResponse response;
  *response.mutable_listing() = std::move(listing);
  return response;
}

}  // namespace

std::optional<Result<RpcResponse>> QueryHandler::answer(const RpcRequest& rpc) const {
  switch (rpc.kind_case()) {
    case RpcRequest::kScriptOf: return script_of(rpc.script_of());
    case RpcRequest::kListJobs: return list(rpc.list_jobs()).map(listing_response);
    case RpcRequest::kListNodes: return listing_response(list_nodes(manager_, node_manager_));
    case RpcRequest::kNodes: return json_response(report_nodes(manager_));
    case RpcRequest::kReservations: return json_response(report_reservations(manager_));
    case RpcRequest::kPlan: return json_response(report_plan(manager_));
    case RpcRequest::kJobs:
      return finder_.select(rpc.jobs()).map([&](const Jobs& jobs) {
        return json_response(report_jobs(manager_, jobs, rpc.jobs().folds()));
      });
    case RpcRequest::kExplain:  // An array is explained by its first pending task.
      return finder_.find(rpc.explain()).map([&](const Jobs& jobs) {
        const auto waiting = std::ranges::find_if(jobs, is_pending);
        return json_response(
            report_explanation(manager_, waiting == jobs.end() ? jobs.front() : *waiting));
      });
    case RpcRequest::kLog:
      return finder_.find(rpc.log()).map(
          [&](const Jobs& jobs) { return json_response(report_log(jobs, database_)); });
    default: return std::nullopt;
  }
}

Result<proto::Listing> QueryHandler::list(const JobSelection& selection) const {
  auto jobs = finder_.select(finder_.with_whole_jobs(selection));
  if (!jobs) return fail(jobs.error());
  const std::chrono::seconds age = manager_.inventory().settings().min_job_age;
  std::erase_if(*jobs, [&](const proto::Job& job) {
    return selection.only_recent() && age.count() > 0 && has_ended(job) &&
           load_time(job.ended()) < manager_.now() - age;
  });
  if (jobs->empty() && !selection.jobs().empty() && !selection.skips_unknown()) {
    return fail(ErrorCode::unknown_job, "job {0} ended over {1} ago. 'sacct -j {0}' shows it",
                selection.jobs(0), format_duration(age));
  }
  proto::Listing listing = list_jobs(manager_, *jobs, selection);
  for (proto::Listing::Entry& entry : *listing.mutable_jobs()) {
    const JobId id{entry.job().id() - entry.component().offset()};
    if (const Job* live = manager_.queue().find(id)) live->add_steps_to(*entry.mutable_job());
    if (!selection.with_steps() || entry.job().next_step() == 0) continue;
    for (JobStep& step : database_.ended_steps_of(id)) {
      const bool is_of_this_run = step.number() < entry.job().next_step();
      if (is_of_this_run) *entry.add_ended_steps() = std::move(step);
    }
  }
  return listing;
}

Result<RpcResponse> QueryHandler::script_of(std::string_view name) const {
  const auto jobs = finder_.find(name);
  if (!jobs) return fail(jobs.error());
  for (const proto::Job& job : *jobs) {
    if (!job.is_batch() || !database_.has_script(job)) continue;
    RpcResponse response;
    response.set_script(database_.script_of(job).text());
    return response;
  }
  return fail("job {} has no script. Only a batch job has, and only for some time after its end",
              name);
}

}  // namespace ramify::controller
