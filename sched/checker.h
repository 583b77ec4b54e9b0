#pragma once

#include <functional>
#include <optional>

#include "sched/solver.h"

namespace ramify::sched {

// What is free on a node, or nothing if the job may not use it at all.
using FreeResources = std::function<std::optional<Resources>(NodeId)>;

// Verifies a placement against the request as the user wrote it. This is an independent check of
// the solver, with which it shares only the constraint parser.
Status check_placement(const Inventory& inventory, const Request& request,
                       const Placement& placement, const FreeResources& free_on);

}  // namespace ramify::sched
