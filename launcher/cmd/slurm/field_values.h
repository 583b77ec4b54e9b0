#pragma once

#include "launcher/client/job_record.h"
#include "launcher/cmd/slurm/fields.h"

// A cluster's jobs, steps, nodes and partitions, as the values of Slurm's output fields.
namespace ramify::cmd::slurm {

using Entry = proto::Listing::Entry;
using ListedNode = proto::Listing::Node;

// `absent` is the value of a field that was never set.
FieldValues values_of(const Entry& entry, const std::string& absent = "(null)");
// Returns the values in which a step differs from its job.
FieldValues values_of_step(const Entry& entry, const proto::JobStep& step, const std::string& name);
// Describes the script of a job that has started as a step.
proto::JobStep batch_step_of(const proto::Job& job);

FieldValues values_of(const ListedNode& node);
FieldValues values_of(const proto::Listing::Partition& partition);
// Returns the values that are sums over several nodes.
FieldValues totals_of(std::span<const ListedNode* const> nodes);

// Gives "5:00", "1:00:00" or "2-03:00:00".
std::string format_briefly(Duration time);

}  // namespace ramify::cmd::slurm
