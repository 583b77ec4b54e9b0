#include "launcher/client/state_directory.h"
#include "launcher/cmd/broadcast.h"
#include "launcher/cmd/slurm/commands.h"

namespace ramify::cmd::slurm {

Result<int> sbcast(Query& query) {
  auto& [options, caller, paths] = query;
  const client::StateDirectory state(std::nullopt, caller.environment);
  const std::string named = options.text_or("jobid", state.allocation());
  const std::string job = named.substr(0, named.find('.'));  // A step has only its job's nodes.
  if (paths.size() != 2) options.fail("write 'sbcast SOURCE TARGET'");
  if (job.empty())
    options.fail(
        "sbcast runs within a job of Ramify's, or with --jobid. For a whole cluster, use 'ramify "
        "bcast'");
  if (const auto status = options.exit_early()) return *status;
  spec::Resources nodes{.state_directory = state.path()};
  if (job != state.allocation()) nodes.job_id = job;
  return broadcast({paths[0], paths[1], options.has("force")}, nodes, caller);
}

}  // namespace ramify::cmd::slurm
