#pragma once

#include "launcher/controller/allocation_manager.h"
#include "launcher/controller/change_handler.h"
#include "launcher/controller/query_handler.h"
#include "launcher/controller/waiters.h"

namespace ramify::controller {

// Carries out the requests of commands. It reads what a request names from the database, and leaves
// the decisions to JobManager and AllocationManager. Queries and changes have their own handlers.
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

  void add_waiter(ClientId client, const RangeSet<JobId>& ids);
  std::optional<JobId> awaited_job(ClientId client) const;
  void explain_wait(ClientId client);

  JobManager& manager_;
  Database& database_;
  NodeManager& node_manager_;
  ResponseQueue& responses_;
  JobFinder finder_{manager_.queue(), database_};
  QueryHandler queries_{manager_, node_manager_, database_, finder_};
  AllocationManager allocations_{manager_, node_manager_, responses_};
  ChangeHandler changes_{manager_, node_manager_, allocations_, database_, finder_, responses_};
  Waiters waiters_{responses_};
  std::multimap<Time, ClientId> explanations_due_;  // A client that still waits is then told why.
  std::map<ClientId, NodeId> adopters_;
  bool is_closed_ = false;
};

}  // namespace ramify::controller
