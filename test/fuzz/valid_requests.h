#pragma once

#include <string_view>

#include "launcher/client/job_record.h"

namespace ramify::fuzz {

// A request that some command might make of a small cluster with a few jobs. It has no token.
proto::RpcRequest take_request(std::string_view& input, sched::Time now);
proto::JobResult take_result(std::string_view& input);

}  // namespace ramify::fuzz
