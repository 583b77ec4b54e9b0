#pragma once

#include "launcher/controller/allocation_manager.h"
#include "launcher/controller/query_handler.h"
#include "launcher/controller/waiters.h"

namespace ramify::controller {

// Carries out the requests of commands. It reads what a request names from the database, and leaves
// the decisions to JobManager and AllocationManager.
class RpcHandler {
 public:
  RpcHandler(JobManager& manager, Database& database, NodeManager& node_manager,
             ResponseQueue& responses)
      : manager_(manager),
        database_(database),
        node_manager_(node_manager),
        responses_(responses) {}

  void on_request(ClientId client, const RpcRequest& rpc);
  void on_adopted(const proto::Adoption& adoption);
  void on_disconnect(ClientId client, const Error& error);
  void set_away(ClientId client, bool is_away) { allocations_.set_away(client, is_away); }
  void on_job_change(const Job& job);
  void signal_steps(Job& job, int signal) { allocations_.signal_steps(job, signal); }
  // Returns when it is next due.
  Time process_timers();

  // Ends all that runs. Batch jobs that have not started stay in the queue for the next controller.
  void close(const std::string& user);
  void reject_waiters();

 private:
  // The caller responds with an error. On success these queue the response, or arrange for it.
  Status dispatch(ClientId client, const RpcRequest& rpc);
  Status submit(ClientId client, const RpcRequest& rpc);
  Status wait(ClientId client, const RpcRequest& rpc);
  Status adopt(ClientId client, const proto::AdoptionRequest& request);

  void change_once(ClientId client, const RpcRequest& rpc);
  Status change(ClientId client, const RpcRequest& rpc);
  Status cancel(ClientId client, const RpcRequest& rpc);
  Status cancel_step(std::string_view name, const RpcRequest& rpc);
  Status requeue(const RpcRequest& rpc);
  Status requeue_ended(const RangeSet<JobId>& ids, const JobResult::Requeue& terms,
                       const std::string& user);
  Status update(const proto::JobUpdate& update, const std::string& user);
  Status set_held(const JobSelection& selection, bool held, std::string_view user);
  void add_waiter(ClientId client, const RangeSet<JobId>& ids);
  proto::Job first_of(const RangeSet<JobId>& ids) const;
  void explain_wait(ClientId client);

  JobManager& manager_;
  Database& database_;
  NodeManager& node_manager_;
  ResponseQueue& responses_;
  JobFinder finder_{manager_.queue(), database_};
  QueryHandler queries_{manager_, node_manager_, database_, finder_};
  AllocationManager allocations_{manager_, node_manager_, responses_};
  Waiters waiters_{responses_};
  std::multimap<Time, ClientId> explanations_due_;  // A client that still waits is then told why.
  std::map<ClientId, NodeId> adopters_;
  bool is_closed_ = false;
};

}  // namespace ramify::controller
