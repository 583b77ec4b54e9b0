#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/step/messages.pb.h"

namespace ramify {

// The command that runs another under a valet: a process beside each rank, for what few steps want
// and the agent is spared.
std::vector<std::string> with_valet(const wire::Service& service, const std::string& executable,
                                    std::span<const std::string> command);

// As the user gave it, with or without a valet.
std::vector<std::string> users_command(const wire::Plan::Program& program);

// "ramify valet".
int run_valet(std::span<const std::string> arguments);

}  // namespace ramify
