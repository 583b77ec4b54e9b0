#pragma once

#include "launcher/controller/resource_pool.h"

// Builds the listings that Slurm's commands print.
namespace ramify::controller {

// The nodes in the order of the file, without their states, and the partitions.
proto::Listing list_inventory(const sched::Inventory& inventory, const ResourcePool& pool);

// Gives each component of a job an entry, unless the selection names only others of them.
proto::Listing by_component(proto::Listing listing, const proto::JobSelection& selection);

}  // namespace ramify::controller
