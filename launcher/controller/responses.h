#pragma once

#include <utility>
#include <vector>

#include "launcher/controller/records.h"

namespace ramify::controller {

enum class ClientId : std::uint64_t {};  // A connection to the controller. Older ones are lower.

// Responses to clients wait here until the changes that they report have been saved.
struct ResponseQueue {
  std::vector<std::pair<ClientId, RpcResponse>> entries;

  // Queues an empty response, for the caller to fill in.
  RpcResponse& add(ClientId client) { return entries.emplace_back(client, RpcResponse()).second; }
  // Queues "done", or the error with its code.
  RpcResponse& add(ClientId client, const Status& status) {
    RpcResponse& response = add(client);
    response.mutable_done();
    if (status) return response;
    response.set_error(status.error().message);
    response.set_error_code(static_cast<std::uint32_t>(status.error().code));
    return response;
  }
};

inline proto::JobEnd end_of(const proto::Job& job) {
  proto::JobEnd end;
  end.set_job(label_of(job));
  *end.mutable_result() = job.result();
  return end;
}

}  // namespace ramify::controller
