#pragma once

#include <vector>

#include "launcher/client/state_directory.h"
#include "launcher/cmd/paged_call.h"
#include "launcher/cmd/slurm/accounting_filter.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::slurm {

// One call of sacct or of another accounting command: its options, and its way to the controller.
class AccountingQuery {
 public:
  AccountingQuery(const OptionTable& table, Words arguments, spec::InvocationContext context);

  client::StateDirectory directory() const { return {std::nullopt, caller.environment}; }
  Result<proto::RpcResponse> call(proto::RpcRequest request) const;
  // Reads the latest runs of the named jobs, in the order of the ids. One record may stand for
  // several tasks that have not started. Without `with_ended_steps`, the steps that have ended may
  // be missing.
  Result<std::vector<AccountedJob>> read_jobs(const std::vector<JobStepName>& names,
                                              bool with_ended_steps) const;

  spec::InvocationContext caller;
  AccountingOptions options;
  Strings operands;
};

// Selects the named jobs, or all if there is no name. An unknown job is left out.
proto::JobSelection selection_of(const std::vector<JobStepName>& names, bool with_ended_steps);
// As in Slurm, an unknown job is no failure. But one that was pruned must not vanish in silence.
void warn_of_pruned_jobs(const JobBatch& batch);

}  // namespace ramify::cmd::slurm
