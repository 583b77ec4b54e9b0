#pragma once

#include "launcher/controller/node_manager.h"

namespace ramify::controller {

// The commands that hold a job or a step for as long as they stay connected, and those that wait
// to. It does no I/O and reads no clock.
class AllocationManager {
 public:
  // Says why a job waits.
  using Reason = std::function<std::string(const proto::Job&)>;

  AllocationManager(JobManager& manager, const NodeManager& node_manager, ResponseQueue& responses,
                    Reason reason);

  void hold_job(ClientId client, const proto::Job& record);
  Status request_step(ClientId client, const proto::StepRequest& request);
  void on_completion(ClientId client, const proto::Completion& completion);
  void signal_steps(const Job& job, int signal, std::optional<std::uint32_t> only = {});
  Status cancel_step(Job& job, std::uint32_t step, std::string_view caller);
  void on_disconnect(ClientId client);
  void on_job_change(const Job& job);

  // Grants what has become possible. Returns when it is next due.
  Time process_timers();

 private:
  struct ClientState {
    JobId job{};
    bool holds_job = false;
    bool knows_of_start = false;
    std::optional<proto::StepRequest> step;
    bool step_was_tried = false;
    bool step_is_granted = false;
    Time explain_at = never;
  };

  ClientState& attach(ClientId client, JobId job);
  void detach(ClientId client);
  void serve(ClientId client, ClientState& state, Job& job);
  void grant_system_step(ClientId client);
  proto::RpcResponse make_grant(std::uint32_t job, const proto::JobStep& step) const;
  proto::StepCredential::NodeEndpoint endpoint_of(const proto::NodeAllocation& part) const;
  void end_step(Job& job, const std::string& token, const proto::JobResult& result);
  void explain(ClientId client, const ClientState& state);
  void end_orphans();

  JobManager& manager_;
  const NodeManager& node_manager_;
  ResponseQueue& responses_;
  Reason reason_;
  std::map<ClientId, ClientState> clients_;
  std::map<JobId, std::set<ClientId>> by_job_;
  std::set<JobId> changed_jobs_;  // Something about them has changed since the last review.
  std::set<std::pair<Time, ClientId>> explanations_due_;
  Time orphans_due_;
};

}  // namespace ramify::controller
