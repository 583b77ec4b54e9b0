#include "launcher/cmd/broadcast.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/query_option_tables.h"

namespace ramify::cmd::slurm {

int sbcast(Words arguments, const spec::InvocationContext& caller) {
  QueryOptions options(sbcast_table);
  options.add_variables(caller.environment);
  const auto paths = options.add_mixed_words(arguments);
  const client::StateDirectory folder(std::nullopt, caller.environment);
  const std::string job = options.text("jobid").value_or(folder.allocation());
  if (paths.size() != 2) options.fail("write 'sbcast SOURCE TARGET'");
  if (job.empty())
    options.fail(
        "sbcast runs within a job of Ramify's, or with --jobid. For a whole cluster, use 'ramify "
        "bcast'");
  if (const auto status = options.exit_early()) return *status;
  return status_or_report(
      broadcast({paths[0], paths[1], job, options.has("force")}, folder, caller));
}

}  // namespace ramify::cmd::slurm
