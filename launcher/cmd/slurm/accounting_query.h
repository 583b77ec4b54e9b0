#pragma once

#include <vector>

#include "launcher/cmd/slurm/accounting_filter.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::slurm {

// One call of sacct or of another accounting command: its options, and its way to the controller.
class AccountingQuery {
 public:
  AccountingQuery(const OptionTable& table, Words arguments, spec::InvocationContext context);

  Result<proto::RpcResponse> call(proto::RpcRequest request) const;
  // Reads the named jobs, or all if there is no name. Each comes once, in the order of the ids.
  // Without `with_ended_steps`, the steps that have ended may be missing.
  Result<std::vector<AccountedJob>> read_jobs(const std::vector<JobStepName>& names,
                                              bool with_ended_steps) const;

  spec::InvocationContext caller;
  AccountingOptions options;
  Strings operands;
};

}  // namespace ramify::cmd::slurm
