#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/job_state.h"
#include "launcher/cmd/slurm/query_option_tables.h"
#include "launcher/spec/invocation_context.h"

// What squeue, sinfo and the other commands about the queue share: their calls of the controller,
// and the options that shape their output.
namespace ramify::cmd::slurm {

// One call of a command that shows or changes the queue, such as squeue or scancel.
struct Query {
  QueryOptions options;
  const spec::InvocationContext& caller;
  Strings operands;

  Result<proto::RpcResponse> call(proto::RpcRequest request) const;
  // The nodes, partitions, reservations and settings.
  Result<proto::Listing> list_nodes() const;
  // Each job comes once, however often it is named, and in the order of the ids.
  Result<std::vector<Entry>> list_jobs(const proto::JobSelection& selection) const;

  // Reads --format or --Format, --sort and --noheader.
  TableLayout read_layout(FieldNames fields, std::string_view default_format,
                          std::string_view default_keys);
  // Answers --helpformat, --helpFormat and --helpstate, and returns the exit status.
  std::optional<int> print_lists(const FieldNames& fields, std::string_view states) const;
  // Calls `print_once` once, or with --iterate until it fails. The date precedes a long listing.
  Result<int> repeat(const std::function<Result<int>()>& print_once);
};

// Reads what scontrol is to change from operands such as "requeue 17" or "update JobId=17 Name=x".
Result<proto::RpcRequest> read_update_request(const Query& query);

}  // namespace ramify::cmd::slurm
