#pragma once

#include <string>
#include <utility>
#include <vector>

#include "launcher/client/job_record.h"

namespace ramify::controller {

enum class ClientId : std::uint64_t {};  // A connection to the controller. Older ones are lower.

// Answers wait here until what they tell of has been saved.
using ResponseQueue = std::vector<std::pair<ClientId, proto::RpcResponse>>;

namespace answer {

inline proto::RpcResponse done() {
  proto::RpcResponse response;
  response.mutable_done();
  return response;
}

inline proto::RpcResponse error(std::string message) {
  proto::RpcResponse response;
  response.set_error(std::move(message));
  return response;
}

inline proto::RpcResponse notice(std::string message) {
  proto::RpcResponse response;
  response.set_notice(std::move(message));
  return response;
}

inline proto::RpcResponse listing(proto::Listing contents) {
  proto::RpcResponse response;
  *response.mutable_listing() = std::move(contents);
  return response;
}

inline proto::RpcResponse revoked(proto::JobResult result) {
  proto::RpcResponse response;
  *response.mutable_revoked() = std::move(result);
  return response;
}

}  // namespace answer
}  // namespace ramify::controller
