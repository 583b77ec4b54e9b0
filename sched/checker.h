#pragma once

#include <functional>
#include <optional>

#include "sched/solver.h"

namespace ramify::sched {

// What is free on a node, or nothing if the job may not use it at all.
using FreeResources = std::function<std::optional<Resources>(NodeId)>;

// Verifies a placement against the request as the user wrote it. It shares only the constraint's
// parser with the search: it knows nothing of demands, shapes or pools.
Status check_placement(const Inventory& inventory, const Request& request,
                       const Placement& placement, const FreeResources& free_on);

}  // namespace ramify::sched
