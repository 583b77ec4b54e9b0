#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/spec/messages.pb.h"

namespace ramify::agent::wrapper {

// The command that runs another under a valet: a process beside each rank, for what few steps want
// and the agent is spared.
std::vector<std::string> wrapped_command(const proto::WrapperOptions& options,
                                         const std::string& executable,
                                         std::span<const std::string> command);

// "ramify valet".
int run_rank_wrapper(std::span<const std::string> arguments);

}  // namespace ramify::agent::wrapper
