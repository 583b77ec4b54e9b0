#pragma once

#include <sys/types.h>

#include <functional>
#include <span>

#include "base/error.h"
#include "base/event_loop.h"

namespace ramify::os {

// Runs `body` in a copy of this process, which must have no threads. The copy has a session of its
// own, and no descriptors but `streams` as 0, 1 and 2. It exits with the status that `body`
// returns.
Result<pid_t> fork_session(std::span<const int, 3> streams, const std::function<int()>& body);

// Starts a daemon, and waits until it calls `ready`. If it ends before that, its error is ours.
Status daemonize(const std::function<Status(Callback ready)>& serve);

}  // namespace ramify::os
