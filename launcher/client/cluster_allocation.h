#pragma once

#include "launcher/client/controller_client.h"
#include "launcher/step/launcher.h"

namespace ramify::client {

// A job, a step or both, which this process holds for as long as it lives.
class ClusterAllocation final : public step::AllocationHandle {
 public:
  // In place of what was asked for: a refusal, or the end of the job.
  template <class T>
  using Granted = tl::expected<T, StepResult>;

  // Within a job, a controller that is away is waited for.
  ClusterAllocation(proto::ControllerEndpoint endpoint, bool is_within_job);

  // For the waits that follow, in all.
  void set_timeout(Duration time, StepResult otherwise);
  // Waits until the job runs.
  Granted<proto::Job> acquire_job(proto::Submission submission);
  // Of the job that has been taken, unless the request names another.
  Granted<proto::StepGrant> acquire_step(proto::StepRequest request);

  EventLoop& loop() override { return controller_.loop(); }
  void listen(Events events) override;
  void on_step_ended(const StepResult& outcome) override;

 private:
  Granted<proto::RpcResponse> await(proto::RpcRequest rpc, proto::RpcResponse::KindCase wanted);

  ControllerClient controller_;
  proto::Completion completion_;
  bool was_revoked_ = false;
  Timer timeout_{controller_.loop()};
};

}  // namespace ramify::client
