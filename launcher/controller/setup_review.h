#pragma once

#include <string>
#include <vector>

#include "launcher/controller/records.h"

// Says what a changed configuration would do to the jobs in the queue. It does no I/O.
namespace ramify::controller {

// Returns notices for the administrator. Unless `force` is set, it fails if a node would be removed
// from under a running job, or have less than its jobs hold.
Result<std::vector<std::string>> review_setup(const Inventory& inventory, const Records& queue,
                                              bool force);

}  // namespace ramify::controller
