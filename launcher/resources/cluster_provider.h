#pragma once

#include "launcher/resources/provider.h"

namespace ramify::resources {

// Asks a controller for a step in `job`, or if that is empty, for a new job and its one step.
AllocationResult acquire_from_cluster(proto::ControllerEndpoint endpoint, const std::string& job,
                                      const spec::Resources& wanted);

// The two halves of that exchange which need no controller.
proto::StepRequest step_request_of(const spec::Resources& wanted, const std::string& job);
HeldAllocation allocation_of(const proto::StepGrant& grant);

}  // namespace ramify::resources
