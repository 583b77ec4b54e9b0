#pragma once

#include <sys/types.h>

#include <functional>
#include <span>

#include "base/error.h"
#include "base/event_loop.h"

namespace ramify::os {

// Forks a child that runs `body` and exits with its result. This process must have no threads. The
// child has a session of its own, and no descriptors but `descriptors`, as 0, 1, 2 and so on.
Result<pid_t> fork_session(std::span<const int> descriptors, const std::function<int()>& body);

// Starts a daemon, and waits until it calls `ready`. Returns its error if it ends before that.
Status daemonize(const std::function<Status(Callback ready)>& serve);

}  // namespace ramify::os
