#pragma once

#include "launcher/controller/node_manager.h"

namespace ramify::controller {

// The cluster for sinfo and scontrol: its nodes in the order of the configuration file, its
// partitions, its reservations and its settings.
proto::Listing list_nodes(const JobManager& manager, const NodeManager& daemons);

}  // namespace ramify::controller
