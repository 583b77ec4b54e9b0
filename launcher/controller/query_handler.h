#pragma once

#include <optional>

#include "launcher/controller/job_finder.h"
#include "launcher/controller/node_manager.h"

namespace ramify::controller {

// Answers the requests that change nothing, from the queue and from the database.
class QueryHandler {
 public:
  QueryHandler(const JobManager& manager, const NodeManager& node_manager, Database& database,
               const JobFinder& finder)
      : manager_(manager), node_manager_(node_manager), database_(database), finder_(finder) {}

  // Returns nothing if the request is not a query.
  std::optional<Result<RpcResponse>> answer(const RpcRequest& rpc) const;

 private:
  Result<RpcResponse> explain(std::string_view name) const;
  proto::Listing list_accounts() const;
  Result<RpcResponse> script_of(std::string_view name) const;

  const JobManager& manager_;
  const NodeManager& node_manager_;
  Database& database_;
  const JobFinder& finder_;
};

}  // namespace ramify::controller
