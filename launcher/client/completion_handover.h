#pragma once

#include <string_view>

#include "launcher/client/messages.pb.h"

// While the controller is away, a command leaves its Completion with the daemon of its job's first
// node. That daemon reports it until it is saved, so the command need not wait.
namespace ramify::client {

// The daemon's whole answer. Any other is an error message.
inline constexpr std::string_view completion_taken{"\0", 1};

// Returns whether the daemon has taken it.
bool hand_over(proto::Completion completion, const proto::NodeEndpoint& daemon,
               const proto::ControllerEndpoint& cluster);

}  // namespace ramify::client
