#pragma once

#include "launcher/client/job_record.h"
#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/job_state.h"
#include "launcher/cmd/slurm/query_option_tables.h"
#include "launcher/cmd/slurm/time_format.h"
#include "launcher/spec/invocation_context.h"

// What squeue, sinfo and the other commands about the queue share: the call of the controller, and
// its jobs, steps, nodes and partitions as the values of Slurm's output fields.
namespace ramify::cmd::slurm {

using ListedNode = proto::Listing::Node;

// `absent` is the value of a field that was never set.
FieldValues values_of(const Entry& entry, const std::string& absent = "(null)");
// Returns the values in which a step differs from its job.
FieldValues values_of_step(const Entry& entry, const proto::JobStep& step, const std::string& name);

FieldValues values_of(const ListedNode& node);
FieldValues values_of(const proto::Listing::Partition& partition);
// Returns the values that are sums over several nodes.
FieldValues totals_of(std::span<const ListedNode* const> nodes);

// One call of a command that shows or changes the queue, such as squeue or scancel.
struct Query {
  QueryOptions options;
  const spec::InvocationContext& caller;
  Strings operands;

  Result<proto::RpcResponse> call(proto::RpcRequest request) const;
  Result<proto::Listing> list_nodes() const;
  // Applies the options that filter by name, partition, state, user, account, QOS and node.
  Result<std::vector<Entry>> list_jobs(const proto::JobSelection& selection);

  // Reads the columns of squeue or sinfo from --Format, from --format, or else from `by_default`.
  Columns read_columns(std::string_view command, const std::string& by_default);
  // Sorts the rows by --sort, or else by `default_keys`, and prints them.
  Result<int> print_rows(std::string_view command, const Columns& columns,
                         std::vector<FieldValues> rows, const std::string& default_keys) const;
};

// Reads what scontrol is to change from operands such as "requeue 17" or "update JobId=17 Name=x".
Result<proto::RpcRequest> read_update_request(const Query& query);

}  // namespace ramify::cmd::slurm
