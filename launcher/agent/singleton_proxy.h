#pragma once

// The hidden command "ramify singleton-proxy PORT PID". A singleton is an MPI program that was
// started with no launcher, so it cannot be a rank itself. The proxy is rank 0 in its place: it
// passes PMI between the singleton and the agent, and ends when the singleton does.

#include "base/text.h"

namespace ramify::agent {

int run_singleton_proxy(Words arguments);

}  // namespace ramify::agent
