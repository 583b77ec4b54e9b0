#pragma once

// What a task's processes are given, whether it is a plain process or a step.

#include <string>
#include <vector>

#include "launcher/farm/messages.pb.h"

namespace ramify::farm {

// The arguments with which the shell runs the command.
std::vector<std::string> shell_command(const proto::FarmOrder::Start& order);
// NAME=VALUE entries that tell a task which it is.
std::vector<std::string> task_variables(const proto::FarmOrder::Start& order);

}  // namespace ramify::farm
