#pragma once

#include "launcher/resources/provider.h"

namespace ramify::resources {

// Runs the scheduler in this process, with no controller. Every node in service counts as idle.
Result<HeldAllocation> acquire_from_inventory(const proto::ClusterConfig& config,
                                              const spec::Resources& wanted);

}  // namespace ramify::resources
