#pragma once

#include "launcher/controller/allocation_manager.h"
#include "launcher/controller/database.h"
#include "launcher/controller/job_waiters.h"
#include "launcher/controller/reports.h"

namespace ramify::controller {

// Carries out what commands ask of the controller.
class RpcHandler {
 public:
  RpcHandler(JobManager& manager, Database& database, NodeManager& node_manager,
             ResponseQueue& responses);

  void on_request(ClientId client, const proto::RpcRequest& rpc);
  void on_adopted(const proto::Adoption& adoption);
  void on_disconnect(ClientId client);
  void on_job_change(const Job& job);
  void signal_steps(const Job& job, int signal) { allocations_.signal_steps(job, signal); }
  // Returns when it is next due.
  Time process_timers();

  // Why no job may start, or empty.
  void set_pause(std::string why) { pause_ = std::move(why); }
  // Ends all that runs. Batch jobs that have not started stay in the queue for the next controller.
  void close(std::string_view caller);
  void reject_waiters();

 private:
  using Reply = Result<std::optional<proto::RpcResponse>>;  // Unset if it comes later.

  Reply dispatch(ClientId client, const proto::RpcRequest& rpc);
  Result<std::string> query(const proto::RpcRequest& rpc);
  Reply list_jobs(const proto::JobSelection& selection);
  Reply submit(ClientId client, const proto::RpcRequest& rpc);
  Status wait(ClientId client, const proto::JobSelection& selection);
  Status cancel(ClientId client, const proto::RpcRequest& rpc);
  Reply script_of(std::string_view name);
  Status cancel_step(std::string_view name, const proto::RpcRequest& rpc);
  // Goes on past a job that it fails for, and returns the first error.
  Status change_each(const proto::JobSelection& selection, std::string_view done,
                     const std::function<Status(Job&)>& change);
  Status set_held(const proto::JobSelection& selection, bool held, std::string_view caller);
  Status drain(const proto::RpcRequest& rpc);
  Status adopt(ClientId client, const proto::AdoptionRequest& request);
  Result<std::vector<proto::Job>> select(const proto::JobSelection& selection) const;
  Reports reports() const;

  JobManager& manager_;
  Database& database_;
  NodeManager& node_manager_;
  ResponseQueue& responses_;
  AllocationManager allocations_;
  JobWaiters waiters_;
  std::deque<std::pair<Time, ClientId>> explanations_due_;  // To waiters.
  std::map<ClientId, NodeId> adopters_;
  std::string pause_;
  bool is_closed_ = false;
};

}  // namespace ramify::controller
