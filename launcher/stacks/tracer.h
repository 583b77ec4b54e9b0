#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "launcher/stacks/messages.pb.h"

// The tracer is a process that unwinds one rank's stacks and writes a proto::ThreadStacks. Tracing
// can hang on a stuck rank or a dead file server, so an agent never does it itself.
namespace ramify::stacks {

std::vector<std::string> tracer_command(const proto::RankProcess& process,
                                        const proto::InspectQuery& query);

// "ramify trace".
int run_tracer(std::span<const std::string> arguments);

}  // namespace ramify::stacks
