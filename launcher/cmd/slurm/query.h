#pragma once

#include "launcher/cmd/slurm/field_values.h"
#include "launcher/cmd/slurm/query_option_tables.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::slurm {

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
                         std::vector<FieldValues> rows, const std::string& default_keys);
};

// Reads what scontrol is to change from operands such as "requeue 17" or "update JobId=17 Name=x".
Result<proto::RpcRequest> read_update_request(const Query& query);

}  // namespace ramify::cmd::slurm
