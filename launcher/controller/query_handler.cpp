#include "launcher/controller/query_handler.h"

#include <utility>

#include "launcher/controller/job_page.h"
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
  const auto page = [&] { return JobPage(manager_, database_, finder_, rpc); };
  switch (rpc.kind_case()) {
    case RpcRequest::kScriptOf: return script_of(rpc.script_of());
    case RpcRequest::kListJobs:
      if (rpc.list_jobs().only_accounts()) return listing_response(list_accounts());
      return page().listing(rpc.list_jobs());
    case RpcRequest::kListNodes: return listing_response(list_nodes(manager_, node_manager_));
    case RpcRequest::kNodes: return json_response(report_nodes(manager_));
    case RpcRequest::kReservations: return json_response(report_reservations(manager_));
    case RpcRequest::kPlan: return json_response(report_plan(manager_));
    case RpcRequest::kJobs: return page().report(rpc.jobs());
    case RpcRequest::kExplain: return explain(rpc.explain());
    case RpcRequest::kLog: return page().log(rpc.log());
    default: return std::nullopt;
  }
}

// An array is explained by its first pending task.
Result<RpcResponse> QueryHandler::explain(std::string_view name) const {
  return finder_.ids_named(name).map([&](Range ids) {
    const proto::Job* live = finder_.first_live_in(ids);
    while (live && !is_pending(*live)) live = finder_.first_live_in({ids_of(*live).end, ids.end});
    const proto::Job job = live ? narrowed_to(*live, ids) : finder_.first_in(ids).value();
    return json_response(report_explanation(manager_, client::tasks_of(job, 0)));
  });
}

proto::Listing QueryHandler::list_accounts() const {
  TextSet accounts;
  TextSet qos;
  add_stored_accounts(database_.sql(), accounts, qos);
  for (const auto& [id, job] : manager_.queue().jobs()) {
    accounts.insert(job.record().metadata().account());
    qos.insert(job.record().metadata().qos());
  }
  proto::Listing listing;
  listing.mutable_accounts()->Add(accounts.begin(), accounts.end());
  listing.mutable_qos()->Add(qos.begin(), qos.end());
  return listing;
}

Result<RpcResponse> QueryHandler::script_of(std::string_view name) const {
  const auto ids = finder_.ids_named(name);
  if (!ids) return fail(ids.error());
  const proto::Job job = finder_.first_in(*ids).value();
  if (!job.is_batch() || !database_.has_script(job)) {
    return fail("job {} has no script. Only a batch job has, and only until a week after its end",
                name);
  }
  RpcResponse response;
  response.set_script(database_.script_of(job).text());
  return response;
}

}  // namespace ramify::controller
