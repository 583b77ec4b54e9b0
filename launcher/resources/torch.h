#pragma once

#include "launcher/resources/launch.h"

namespace ramify::resources {

// Adds the variables from which PyTorch's distributed package starts.
Status prepare_torch(HeldAllocation& allocation, spec::StepSpec& request,
                     const spec::Placement& placement, const spec::InvocationContext& caller);

// "ramify free-port", which runs on the host of rank 0.
int free_port_command();

}  // namespace ramify::resources
