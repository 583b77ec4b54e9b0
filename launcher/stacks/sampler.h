#pragma once

#include <sys/types.h>

#include "launcher/stacks/messages.pb.h"

namespace ramify::stacks {

// The tracer's work for --hang-timeout. The stack has no frames, but a sample, and a remark if the
// thread cannot be traced. A thread that would notice a stop is left alone.
proto::Stack sample_thread(pid_t thread);

}  // namespace ramify::stacks
