#include "launcher/controller/first_release_adapter.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/version.h"
#include "launcher/controller/first_release.pb.h"
#include "launcher/spec/installation.h"

namespace ramify::controller {
namespace {

namespace old = proto::first_release;

Error outdated_command() {
  return {fmt::format(
      "this command is of Ramify {}, and the cluster has been upgraded to {}. Run it again with "
      "that version, whose 'ramify env' sets PATH",
      spec::first_release, version())};
}

// Its commands send no token, and its daemons no status of their hosts.
bool is_from_first_release(const RpcRequest& request) {
  if (request.has_registration())
    return request.registration().protocol() == 0 && !request.registration().has_host();
  return request.token().empty() && !request.caller().empty() &&
         request.kind_case() != RpcRequest::KIND_NOT_SET;
}

// Its daemons put a result only into words, but these two can be told from the other fields.
void add_reason(proto::NodeJobStatus& status) {
  if (!status.has_result() || status.result().reason() != JobResult::TEXT_ONLY) return;
  JobResult& result = *status.mutable_result();
  if (result.kind() == JobResult::COMPLETED) result.set_reason(JobResult::SUCCEEDED);
  if (result.kind() == JobResult::FAILED && result.is_exit_code())
    result.set_reason(JobResult::SCRIPT_FAILED);
}

proto::Completion completion_of(const old::Finish& finish) {
  const JobResult& ending = finish.ending();
  const auto result = [&](JobResult::Reason failure) {
    return ending.status() == 0
               ? make_result(JobResult::SUCCEEDED)
               : make_result(failure, {.status = ending.status(), .detail = ending.why()});
  };
  proto::Completion completion;
  completion.set_job(finish.job());
  completion.set_step_token(finish.step_token());
  *completion.mutable_step_result() =
      result(ending.kind() == JobResult::OUT_OF_MEMORY ? JobResult::STEP_OUT_OF_MEMORY
                                                       : JobResult::STEP_FAILED);
  if (finish.ends_job()) *completion.mutable_job_result() = result(JobResult::ERROR);
  return completion;
}

Result<RpcRequest> todays_request(RpcRequest request) {
  switch (request.kind_case()) {
    case RpcRequest::kRegistration: {
      proto::NodeRegistration& registration = *request.mutable_registration();
      registration.mutable_host()->mutable_executable()->set_version(
          std::string(spec::first_release));
      std::ranges::for_each(*registration.mutable_jobs(), add_reason);
      break;
    }
    case RpcRequest::kJobStatus: add_reason(*request.mutable_job_status()); break;
    case RpcRequest::kSubmit:
      if (!request.submit().job().token().empty())
        request.set_token(request.submit().job().token());
      request.mutable_submit()->mutable_job()->clear_token();
      break;
    case RpcRequest::kRequeue:
      if (!request.requeue().requeue().token().empty())
        request.set_token(request.requeue().requeue().token());
      break;
    case RpcRequest::kStep:
      if (request.step().job().empty()) return fail(outdated_command());
      request.mutable_step()->set_is_of_first_release(true);
      break;
    case RpcRequest::kCompletion:
      if (old::Finish finish; deserialize(request.completion().SerializeAsString(), finish))
        *request.mutable_completion() = completion_of(finish);
      break;
    // It would misread these listings without noticing.
    case RpcRequest::kListNodes: return fail(outdated_command());
    case RpcRequest::kJobs:
    case RpcRequest::kListJobs:
      if (request.jobs().all() || request.list_jobs().all() || request.list_jobs().with_steps())
        return fail(outdated_command());
      break;
    default: break;
  }
  return request;
}

old::Grant old_grant(const proto::StepGrant& grant) {
  const auto door = [](const proto::NodeEndpoint& endpoint, const NodeAllocation& node) {
    old::Grant::Door made;
    made.set_address(endpoint.address());
    made.set_port(endpoint.port());
    *made.mutable_allotment() = node.resources();
    return made;
  };
  old::Grant made;
  old::Grant::Lease& lease = *made.mutable_lease();
  lease.set_job(grant.credential().job());
  lease.set_step(grant.credential().step());
  lease.set_secret(grant.credential().secret());
  for (int i = 0; const NodeAllocation& node : grant.nodes()) {
    *lease.add_doors() = door(grant.endpoints(i++), node);
    old::Grant::Part& part = *made.add_parts();
    part.set_node(node.name());
    part.set_ranks(node.ranks());
    *part.mutable_allotment() = node.resources();
    part.set_component(node.component());
    part.set_gpus_per_rank(node.resources().gpus_per_rank());
  }
  made.set_is_virtual(grant.is_virtual());
  *made.mutable_job() = grant.job();
  if (!made.parts().empty()) made.set_gpus_per_rank(made.parts(0).gpus_per_rank());
  for (int i = 0; const NodeAllocation& node : grant.job().nodes())
    *made.add_job_doors() = door(grant.job_endpoints(i++), node);
  return made;
}

JobResult old_ending(const proto::JobEnd& end) {
  JobResult ending = end.result();
  ending.set_why(client::describe(end));
  return ending;
}

// That release takes each entry for one task, and the first page for all.
RpcResponse old_listing(RpcResponse response) {
  if (response.has_next_page()) response.set_error(outdated_command().message);
  if (!response.has_listing()) return response;
  for (proto::Listing::Entry& entry : *response.mutable_listing()->mutable_jobs()) {
    proto::Job& job = *entry.mutable_job();
    if (job.task().following() > 0 && job.state() != proto::Job::ENDED) {
      response.set_error(outdated_command().message);
      break;
    }
    if (job.has_result()) job.mutable_result()->set_why(format_result(label_of(job), job.result()));
  }
  return response;
}

}  // namespace

std::optional<Result<RpcRequest>> FirstReleaseAdapter::adapt(ClientId client,
                                                             const RpcRequest& request, Time now) {
  if (!clients_.contains(client) && !is_from_first_release(request)) return std::nullopt;
  clients_[client] = request.kind_case();
  RpcRequest with_token = request;
  with_token.set_token(fmt::format("{}.{}", store_time(now), ++requests_));
  return todays_request(std::move(with_token));
}

std::optional<RpcResponse> FirstReleaseAdapter::adapt(ClientId client,
                                                      const RpcResponse& response) const {
  if (!clients_.contains(client)) return std::nullopt;
  if (response.has_listing() || response.has_next_page()) return old_listing(response);
  // This notice says why an allocation waits. Its user should not find out only hours later.
  if (response.has_notice() && clients_.at(client) == RpcRequest::kSubmit) {
    RpcResponse warning;
    warning.set_notice(
        fmt::format("{}. Ramify has been upgraded meanwhile, so if this is srun or 'ramify run', "
                    "start it again",
                    response.notice()));
    return warning;
  }
  if (response.command().has_end()) {
    RpcResponse worded = response;
    proto::NodeCommand::End& end = *worded.mutable_command()->mutable_end();
    end.mutable_result()->set_why(format_result(std::to_string(end.job()), end.result()));
    return worded;
  }
  old::Answer answer;
  if (response.has_grant()) *answer.mutable_grant() = old_grant(response.grant());
  if (response.has_revoked()) *answer.mutable_revoked() = old_ending(response.revoked());
  if (response.has_waited()) *answer.mutable_waited() = old_ending(response.waited());
  if (answer.kind_case() == old::Answer::KIND_NOT_SET) return std::nullopt;
  RpcResponse adapted;
  adapted.set_verbatim(answer.SerializeAsString());
  return adapted;
}

// No job is offered to such a daemon, so a job has them on all of its nodes or on none.
bool runs_on_first_release(const Job& job, const NodeTable& nodes) {
  return !job.run.placement.empty() &&
         nodes[job.run.placement.front().node].software.version == spec::first_release;
}

std::optional<RpcResponse> check_launcher(const proto::StepRequest& step, const Job& job,
                                          const NodeTable& nodes) {
  if (step.is_of_first_release() == runs_on_first_release(job, nodes)) return std::nullopt;
  RpcResponse response;
  if (step.is_of_first_release()) {
    response.set_error(outdated_command().message);
  } else {
    response.mutable_needs_first_release();
  }
  return response;
}

}  // namespace ramify::controller
