#pragma once

// A farm runs each line of a file as a task: see docs/farm.md.

#include <optional>

#include "launcher/farm/messages.pb.h"
#include "launcher/farm/task_file.h"
#include "launcher/farm/task_log.h"
#include "launcher/step/launcher.h"

namespace ramify::farm {

// What a front end gives a farm, besides the JobSpec and the hosts.
struct Farm {
  TaskFile tasks;
  std::optional<TaskLog> log;
  std::uint32_t retries = 0;
  proto::FarmSettings settings;
};

// Runs the farm with this process as the root of its tree, and returns the exit status. The
// placement has one rank on each host, which stands for its agent.
int launch(Farm& farm, const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           step::AllocationHandle* handle);

}  // namespace ramify::farm
