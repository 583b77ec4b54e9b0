#include "launcher/client/cluster_allocation.h"

#include <sys/prctl.h>

#include <thread>

#include "base/os/daemonize.h"
#include "base/random.h"
#include "launcher/client/state_directory.h"

namespace ramify::client {
namespace {

// Long enough for a job's nodes to kill what is left of it.
constexpr std::chrono::seconds completion_timeout{15};
constexpr std::chrono::seconds reconnect_timeout{1};

// Nobody should have to wait for a controller that is away, nor should the next one take a step
// that ended well for one that was deserted.
void retry_completion_in_background(const proto::ControllerEndpoint& endpoint,
                                    const proto::RpcRequest& rpc) {
  constexpr std::chrono::hours timeout{1};
  constexpr Duration pause{250};
  std::ignore = os::daemonize([&](const Callback& ready) -> Status {
    prctl(PR_SET_NAME, "ramify-courier");
    ready();
    const StateDirectory directory(endpoint.directory(), {});
    const bool sees_directory = directory.has_endpoint();
    for (const TimePoint end = Clock::now() + timeout;
         Clock::now() < end && directory.has_endpoint() == sees_directory;) {
      if (ControllerClient(endpoint, ControllerClient::RetryPolicy::none).call(rpc)) break;
      std::this_thread::sleep_for(pause);
    }
    return {};
  });
}

StepResult step_result_of(const proto::JobResult& result) {
  return {result.status() == 0 ? status::own_failure : result.status(), result.why(),
          EndReason::revoked};
}

}  // namespace

ClusterAllocation::ClusterAllocation(proto::ControllerEndpoint endpoint, bool is_within_job)
    : controller_(std::move(endpoint), is_within_job
                                           ? ControllerClient::RetryPolicy::endless
                                           : ControllerClient::RetryPolicy::once_reached) {}

ClusterAllocation::Granted<proto::RpcResponse> ClusterAllocation::await(
    proto::RpcRequest rpc, proto::RpcResponse::KindCase wanted) {
  for (auto response = controller_.call_also(std::move(rpc));; response = controller_.next()) {
    if (!response) return tl::unexpected(StepResult{status::own_failure, response.error().message});
    if (response->has_revoked()) return tl::unexpected(step_result_of(response->revoked()));
    if (response->has_accepted()) completion_.set_job(response->accepted());
    if (response->kind_case() == wanted) return std::move(*response);
  }
}

void ClusterAllocation::set_timeout(Duration time, StepResult otherwise) {
  timeout_.after(time, [this, otherwise = std::move(otherwise)] {
    proto::RpcResponse response;
    *response.mutable_revoked() =
        make_result(proto::JobResult::CANCELLED, otherwise.status, otherwise.message);
    controller_.inject(std::move(response));
  });
}

ClusterAllocation::Granted<proto::Job> ClusterAllocation::acquire_job(
    proto::Submission submission) {
  completion_.set_ends_job(true);
  submission.mutable_job()->set_token(random_hex(16));
  proto::RpcRequest rpc;
  *rpc.mutable_submit() = std::move(submission);
  return await(std::move(rpc), proto::RpcResponse::kStarted)
      .map([](const proto::RpcResponse& response) { return response.started(); });
}

ClusterAllocation::Granted<proto::StepGrant> ClusterAllocation::acquire_step(
    proto::StepRequest request) {
  if (completion_.ends_job()) request.set_job(std::to_string(completion_.job()));
  request.set_token(random_hex(16));
  completion_.set_step_token(request.token());
  proto::RpcRequest rpc;
  *rpc.mutable_step() = std::move(request);
  return await(std::move(rpc), proto::RpcResponse::kGrant)
      .map([&](const proto::RpcResponse& response) {
        completion_.set_job(response.grant().credential().job());
        return response.grant();
      });
}

void ClusterAllocation::listen(Events events) {
  timeout_.cancel();
  controller_.listen([this, events = std::move(events)](const proto::RpcResponse& response) {
    if (response.has_signal() && events.signalled) events.signalled(response.signal());
    if (!response.has_revoked()) return;
    was_revoked_ = true;
    controller_.set_retry_policy(
        ControllerClient::RetryPolicy::none);  // The cluster may be going down.
    events.revoked(step_result_of(response.revoked()));
  });
}

void ClusterAllocation::on_step_ended(const StepResult& outcome) {
  if (completion_.job() == 0) return;
  const proto::JobResult::Kind failure = outcome.reason == EndReason::out_of_memory
                                             ? proto::JobResult::OUT_OF_MEMORY
                                             : proto::JobResult::FAILED;
  *completion_.mutable_result() = make_result(
      outcome.status == 0 ? proto::JobResult::COMPLETED : failure, outcome.status, outcome.message);
  proto::RpcRequest rpc;
  *rpc.mutable_completion() = completion_;
  controller_.set_timeout(controller_.is_connected() ? completion_timeout : reconnect_timeout);
  auto response = controller_.call(rpc);
  while (response && !response->has_done() && !response->has_waited())
    response = controller_.next();
  if (!response && !was_revoked_ && !controller_.is_connected())
    retry_completion_in_background(controller_.endpoint(), rpc);
}

}  // namespace ramify::client
