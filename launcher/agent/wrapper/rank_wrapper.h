#pragma once

#include "base/text.h"

namespace ramify::agent::wrapper {

// 'ramify rank-wrapper OPTIONS_FILE COMMAND...': a process between the agent and a rank, which
// redirects the rank's streams to files, and runs the task prolog and epilog. It
// keeps blocking file I/O out of the agent, and only ranks that need one of these have it.
//
// With a leading '--join PATH:PATH', the rank and its hooks run in those namespaces, in $PWD.
int run_rank_wrapper(Words arguments);

}  // namespace ramify::agent::wrapper
