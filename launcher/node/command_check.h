#pragma once

#include "launcher/client/messages.pb.h"

// What a node daemon checks in a command before it acts on it. Its controller may be faulty, or of
// another version.
namespace ramify::node {

// Brings the command's times and result within their limits. A start that cannot be carried out
// becomes the end of that job, and a command for job 0, which no controller has, becomes empty.
proto::NodeCommand normalize_command(proto::NodeCommand command);

}  // namespace ramify::node
