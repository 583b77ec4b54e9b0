#pragma once

#include <string>
#include <utility>
#include <vector>

#include "launcher/controller/records.h"

// The controller's responses to its clients.
namespace ramify::controller {

enum class ClientId : std::uint64_t {};  // A connection to the controller. Older ones are lower.

// Responses wait here until the changes that they report have been saved.
using ResponseQueue = std::vector<std::pair<ClientId, proto::RpcResponse>>;

inline proto::JobEnd end_of(const proto::Job& job) {
  proto::JobEnd end;
  end.set_job(label_of(job));
  *end.mutable_result() = job.result();
  return end;
}

namespace answer {

inline proto::RpcResponse done() {
  proto::RpcResponse response;
  response.mutable_done();
  return response;
}

inline proto::RpcResponse error(const Error& cause) {
  proto::RpcResponse response;
  response.set_error(cause.message);
  response.set_error_code(static_cast<std::uint32_t>(cause.code));
  return response;
}

inline proto::RpcResponse notice(std::string message) {
  proto::RpcResponse response;
  response.set_notice(std::move(message));
  return response;
}

inline proto::RpcResponse json(std::string text) {
  proto::RpcResponse response;
  response.set_json(std::move(text));
  return response;
}

inline proto::RpcResponse listing(proto::Listing contents) {
  proto::RpcResponse response;
  *response.mutable_listing() = std::move(contents);
  return response;
}

inline proto::RpcResponse revoked(proto::JobEnd end) {
  proto::RpcResponse response;
  *response.mutable_revoked() = std::move(end);
  return response;
}

}  // namespace answer
}  // namespace ramify::controller
