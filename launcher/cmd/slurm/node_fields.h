#pragma once

#include "launcher/client/job_record.h"
#include "launcher/cmd/slurm/fields.h"

// A cluster's nodes and partitions in Slurm's words.
namespace ramify::cmd::slurm {

using ListedNode = proto::Listing::Node;

FieldValues values_of(const ListedNode& node);
FieldValues values_of(const proto::Listing::Partition& partition);
// What adds up over several nodes.
FieldValues totals_of(std::span<const ListedNode* const> nodes);

}  // namespace ramify::cmd::slurm
