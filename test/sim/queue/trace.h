#pragma once

// Puts messages into a few words, for the trace of a seed that fails.

#include <string>

#include "launcher/client/messages.pb.h"

namespace ramify::sim::queue {

std::string describe(const proto::RpcRequest& request);
std::string describe(const proto::RpcResponse& response);
std::string describe(const proto::JobResult& result);

}  // namespace ramify::sim::queue
