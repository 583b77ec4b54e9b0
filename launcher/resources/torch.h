#pragma once

// The preset "torch": the variables from which PyTorch's distributed package starts.

#include "launcher/resources/launch.h"

namespace ramify::resources {

// Adds those that all ranks share. It may run a step of its own to find a free port.
Status add_torch_variables(HeldAllocation& held, const JobSpec& job_spec, Allocation& allocation,
                           const Placement& placement, const InvocationContext& context);

// "ramify free-port", which runs on the host of rank 0.
int free_port_command();

}  // namespace ramify::resources
