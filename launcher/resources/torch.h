#pragma once

// The preset "torch": the variables from which PyTorch's distributed package starts.

#include "launcher/resources/launch.h"

namespace ramify::resources {

// Those that all ranks share. It may run a step of its own to find a free port.
Result<std::vector<std::string>> torch_variables(HeldAllocation& held,
                                                 const spec::JobSpec& job_spec,
                                                 const spec::Allocation& allocation,
                                                 const spec::Placement& placement,
                                                 const spec::InvocationContext& context);

// "ramify free-port", which runs on the host of rank 0.
int free_port_command();

}  // namespace ramify::resources
