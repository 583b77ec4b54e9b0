#pragma once

#include "launcher/client/controller_client.h"
#include "launcher/step/launcher.h"

namespace ramify::client {

// The error is the controller's refusal, or the end of the job.
template <class T>
using Granted = tl::expected<T, StepResult>;

// A job of a cluster, a step of a job, or both, held by this process. Whatever was granted is
// reported as ended exactly once, at the latest by the destructor: to the controller, or while that
// is away to the job's first node.
class ClusterAllocation final : public step::AllocationHandle {
 public:
  // Within a job, the client waits for a controller that is away.
  ClusterAllocation(proto::ControllerEndpoint endpoint, bool is_within_job);
  ~ClusterAllocation() override;

  // Limits the total time that the two calls below may wait.
  void set_timeout(Duration time, StepResult otherwise);
  void silence_notices() { controller_.silence_notices(); }
  // Submits a job, and waits until it runs.
  Granted<proto::Job> acquire_job(proto::Submission submission);
  // Waits for a step of the job that was acquired, or else of the one that the request names.
  Granted<proto::StepGrant> acquire_step(proto::StepRequest request);

  EventLoop& loop() override { return controller_.loop(); }
  void listen(Events events) override;
  void grow_step(const step::CpuCounts& wanted,
                 std::function<void(step::HeldResources)> done) override;
  void on_restart(std::uint32_t attempt, const StepResult& cause) override;
  void on_step_ended(const StepResult& result) override;
  // The command that 'ramify alloc' or salloc ran in the job has ended.
  void on_command_ended(const StepResult& result);

 private:
  Granted<proto::RpcResponse> await(proto::RpcRequest rpc, proto::RpcResponse::KindCase wanted);
  void set_job(const proto::Job& job, const proto::NodeEndpoint& first_node);
  void send_restarts();
  // A `job_failure` with status 0 stands for success.
  void complete(const proto::JobResult& job_failure);

  ControllerClient controller_;
  StepResult timeout_result_;
  proto::Completion completion_;
  proto::NodeEndpoint first_node_;
  std::function<void(step::HeldResources)> on_grown_;
  // These wait while earlier ones lack an answer, since the controller takes few requests at once.
  proto::StepRestarts unsent_restarts_;
  bool has_unanswered_restarts_ = false;
  bool holds_job_ = false;
  bool must_complete_ = false;
  bool was_revoked_ = false;
};

}  // namespace ramify::client
