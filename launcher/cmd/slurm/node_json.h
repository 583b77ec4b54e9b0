#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/json.h"
#include "launcher/cmd/slurm/node_group.h"

// Nodes, partitions and reservations for the --json of sinfo and scontrol.
namespace ramify::cmd::slurm {

Json node_json(const ListedNode& node, const std::vector<std::string>& partitions);
Json partition_json(const NodeGroup& whole_partition);
Json reservation_json(const proto::Listing& listing, const proto::Reservation& reservation);

// These two give a body for print_json.
Json reservations_json(const proto::Listing& listing, sched::Time now);
Json sinfo_json(const proto::Listing& listing, std::span<const NodeGroup> rows);

}  // namespace ramify::cmd::slurm
