#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/controller/allocation_manager.h"
#include "launcher/controller/job_finder.h"

namespace ramify::controller {

// Carries out the requests that change jobs, nodes or reservations, each of them only once.
class ChangeHandler {
 public:
  ChangeHandler(JobManager& manager, NodeManager& node_manager, AllocationManager& allocations,
                Database& database, const JobFinder& finder, ResponseQueue& responses)
      : manager_(manager),
        node_manager_(node_manager),
        allocations_(allocations),
        database_(database),
        finder_(finder),
        responses_(responses) {}

  void on_request(ClientId client, const RpcRequest& rpc);

 private:
  Status change(ClientId client, const RpcRequest& rpc);
  Status cancel(ClientId client, const RpcRequest& rpc);
  Status cancel_step(std::string_view name, const RpcRequest& rpc);
  Status requeue(const RpcRequest& rpc);
  Status requeue_ended(const RangeSet<JobId>& ids, const JobResult::Requeue& terms,
                       const std::string& user);
  Status update(const proto::JobUpdate& update, const std::string& user);
  Status set_held(const JobSelection& selection, bool held, std::string_view user);
  // Gives the jobs among `ids` records of their own, and returns the wanted ones of those.
  Result<std::vector<JobId>> select(const RangeSet<JobId>& ids,
                                    bool (*is_wanted)(const proto::Job&),
                                    const DependencySpec& depends_on = {});

  JobManager& manager_;
  NodeManager& node_manager_;
  AllocationManager& allocations_;
  Database& database_;
  const JobFinder& finder_;
  ResponseQueue& responses_;
};

}  // namespace ramify::controller
