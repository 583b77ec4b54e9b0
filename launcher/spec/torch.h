#pragma once

// The preset "torch": the variables that torchrun gives its workers.

#include "launcher/spec/plan.h"

namespace ramify::spec {

// The plan must be that of a step's first world, and otherwise complete. Unless the caller has set
// MASTER_PORT, the agents add it.
void add_torch_variables(LaunchPlan& plan, const JobSpec& spec, const pmi::World& world,
                         const InvocationContext& context);

}  // namespace ramify::spec
