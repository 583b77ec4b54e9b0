#include "launcher/client/cluster_allocation.h"

#include <utility>

#include "base/random.h"
#include "launcher/client/completion_handover.h"
#include "launcher/client/first_release.h"
#include "launcher/client/job_result.h"
#include "launcher/client/restart_log.h"

namespace ramify::client {
namespace {

using proto::JobResult;
using proto::RpcResponse;
using RetryPolicy = ControllerClient::RetryPolicy;

// This is long enough for a job's nodes to kill what is left of it.
constexpr std::chrono::seconds completion_timeout{15};
// After these a Completion goes to a node daemon. A link still seems open for the first seconds of
// an outage. Whoever holds a job waits longer, since the next command may ask for the job's state.
constexpr std::chrono::seconds reconnect_timeout{1};
constexpr std::chrono::seconds step_answer_timeout{2};
constexpr std::chrono::seconds job_answer_timeout{5};

StepResult revocation_of(const proto::JobEnd& end) {
  return {end.result().status() == 0 ? status::own_failure : end.result().status(), describe(end),
          EndReason::revoked};
}

}  // namespace

ClusterAllocation::ClusterAllocation(proto::ControllerEndpoint endpoint, bool is_within_job)
    : controller_(std::move(endpoint),
                  is_within_job ? RetryPolicy::endless : RetryPolicy::once_reached) {}

ClusterAllocation::~ClusterAllocation() {
  on_step_ended({status::own_failure, "it ended before it started any rank"});
}

void ClusterAllocation::set_timeout(Duration time, StepResult otherwise) {
  controller_.set_timeout(time);
  timeout_result_ = std::move(otherwise);
}

Granted<RpcResponse> ClusterAllocation::await(proto::RpcRequest rpc, RpcResponse::KindCase wanted) {
  controller_.send(std::move(rpc));
  for (;;) {
    auto response = controller_.next();
    if (!response) {
      const bool timed_out = response.error().code == ErrorCode::timed_out;
      return tl::unexpected(timed_out ? timeout_result_ : to_result(response.error()));
    }
    if (response->has_revoked()) {
      must_complete_ = false;
      return tl::unexpected(revocation_of(response->revoked()));
    }
    if (response->has_needs_first_release())
      return tl::unexpected(to_result(rerun_with_first_release()));
    if (response->kind_case() == wanted) return std::move(*response);
  }
}

Granted<proto::Job> ClusterAllocation::acquire_job(proto::Submission submission) {
  proto::RpcRequest rpc;
  *rpc.mutable_submit() = std::move(submission);
  return await(std::move(rpc), RpcResponse::kStarted).map([&](const RpcResponse& response) {
    set_job(response.started(), response.first_node());
    must_complete_ = holds_job_ = !response.started().outlives_client();
    return response.started();
  });
}

Granted<proto::StepGrant> ClusterAllocation::acquire_step(proto::StepRequest request) {
  if (holds_job_) request.set_job(std::to_string(completion_.job()));
  request.set_token(random_hex(16));
  completion_.set_step_token(request.token());
  proto::RpcRequest rpc;
  *rpc.mutable_step() = request;
  return await(std::move(rpc), RpcResponse::kGrant).map([&](const RpcResponse& response) {
    const proto::StepGrant& grant = response.grant();
    if (!grant.job_endpoints().empty()) set_job(grant.job(), grant.job_endpoints(0));
    completion_.set_step(grant.credential().step());
    must_complete_ = holds_job_ || (!request.job().empty() && !request.dry_run());
    return grant;
  });
}

void ClusterAllocation::set_job(const proto::Job& job, const proto::NodeEndpoint& first_node) {
  completion_.set_job(job.id());
  completion_.set_restarts(job.restarts());
  first_node_ = first_node;
  if (!job.nodes().empty()) first_node_.set_node(job.nodes(0).name());
}

void ClusterAllocation::listen(Events events) {
  controller_.cancel_timeout();
  controller_.listen([this, events = std::move(events)](const RpcResponse& response) {
    if (response.has_signal() && events.signalled) events.signalled(response.signal());
    if (response.has_grown() && on_grown_) {
      controller_.drop_requests(proto::RpcRequest::kGrow);
      step::HeldResources held;
      for (const proto::NodeAllocation& node : response.grown().nodes())
        held[node.name()] = node.resources();
      std::exchange(on_grown_, nullptr)(std::move(held));
    }
    if (response.has_restarts_logged()) {
      controller_.drop_requests(proto::RpcRequest::kStepRestarts);
      has_unanswered_restarts_ = false;
      send_restarts();
    }
    if (!response.has_revoked()) return;
    was_revoked_ = true;
    // The cluster may be going down.
    controller_.set_retry_policy(RetryPolicy::none);
    events.revoked(revocation_of(response.revoked()));
  });
}

void ClusterAllocation::grow_step(const step::CpuCounts& wanted,
                                  std::function<void(step::HeldResources)> done) {
  proto::RpcRequest rpc;
  rpc.mutable_grow()->set_job(completion_.job());
  rpc.mutable_grow()->set_step_token(completion_.step_token());
  rpc.mutable_grow()->mutable_cpus()->insert(wanted.begin(), wanted.end());
  on_grown_ = std::move(done);
  controller_.send(std::move(rpc));
}

void ClusterAllocation::on_restart(std::uint32_t attempt, const StepResult& cause) {
  if (!must_complete_ || !is_logged_attempt(attempt)) return;
  proto::StepRestarts::Restart& restart = *unsent_restarts_.add_restarts();
  restart.set_attempt(attempt);
  restart.set_cause(cause.message.empty() ? fmt::format("it failed with status {}", cause.status)
                                          : cause.message.substr(0, max_restart_cause));
  if (!has_unanswered_restarts_) send_restarts();
}

void ClusterAllocation::send_restarts() {
  if (unsent_restarts_.restarts().empty()) return;
  proto::RpcRequest rpc;
  *rpc.mutable_step_restarts() = std::exchange(unsent_restarts_, {});
  rpc.mutable_step_restarts()->set_job(completion_.job());
  rpc.mutable_step_restarts()->set_step_token(completion_.step_token());
  has_unanswered_restarts_ = true;
  controller_.send(std::move(rpc));
}

void ClusterAllocation::on_step_ended(const StepResult& result) {
  const ResultFacts facts{.status = result.status, .detail = result.message};
  const auto failure = result.reason == EndReason::out_of_memory ? JobResult::STEP_OUT_OF_MEMORY
                                                                 : JobResult::STEP_FAILED;
  *completion_.mutable_step_result() =
      result.status == 0 ? make_result(JobResult::SUCCEEDED) : make_result(failure, facts);
  complete(make_result(JobResult::ERROR, facts));
}

void ClusterAllocation::on_command_ended(const StepResult& result) {
  JobResult failure =
      result.reason == EndReason::not_started
          ? make_result(JobResult::START_FAILED, {.status = result.status, .detail = result.detail})
          : make_result(JobResult::COMMAND_FAILED, {.status = result.status});
  failure.set_is_exit_code(result.reason == EndReason::exited);
  complete(failure);
}

void ClusterAllocation::complete(const JobResult& job_failure) {
  if (!std::exchange(must_complete_, false)) return;
  if (holds_job_) {
    *completion_.mutable_job_result() =
        job_failure.status() == 0 ? make_result(JobResult::SUCCEEDED) : job_failure;
  }
  send_restarts();
  const TimePoint ended = Clock::now();
  proto::RpcRequest rpc;
  *rpc.mutable_completion() = completion_;
  if (!was_revoked_) controller_.set_retry_policy(RetryPolicy::brief);
  const auto answer_timeout = holds_job_ ? job_answer_timeout : step_answer_timeout;
  controller_.set_timeout(controller_.is_connected() ? answer_timeout : reconnect_timeout);
  const auto is_last = [](const RpcResponse& answer) {
    return answer.has_done() || answer.has_waited();
  };
  auto response = controller_.call(rpc);
  while (response && !is_last(*response) && !response->has_accepted())
    response = controller_.next();
  if (response && is_last(*response)) return;
  if (!response && !was_revoked_) {
    completion_.set_age_ms(static_cast<std::uint32_t>((Clock::now() - ended) / Duration(1)));
    if (hand_over(completion_, first_node_, controller_.endpoint())) return;
  }
  if (!controller_.is_connected()) return;
  controller_.set_timeout(completion_timeout);
  do response = controller_.next();
  while (response && !is_last(*response));
}

}  // namespace ramify::client
