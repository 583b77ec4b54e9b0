#pragma once

#include <memory>

#include "launcher/agent/workload.h"

namespace ramify::farm {

// The workload of a farm's agent. It offers the host's slots to the launcher, and runs what that
// sends.
std::unique_ptr<agent::Workload> make_task_runner(EventLoop& loop, os::Signals& signals,
                                                  const agent::HostPlan& plan,
                                                  agent::Reporter& reporter,
                                                  agent::Workload::Context context);

}  // namespace ramify::farm
