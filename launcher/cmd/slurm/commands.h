#pragma once

#include <filesystem>
#include <string_view>

#include "launcher/cmd/slurm/query.h"

// The commands that are compatible with Slurm's. Each returns its exit status.
namespace ramify::cmd::slurm {

Result<int> srun(Words arguments, spec::InvocationContext caller);
Result<int> sbatch(Words arguments, spec::InvocationContext caller);
Result<int> salloc(Words arguments, spec::InvocationContext caller);
Result<int> sacct(Words arguments, spec::InvocationContext caller);
Result<int> sstat(Words arguments, spec::InvocationContext caller);
Result<int> sacctmgr(Words arguments, spec::InvocationContext caller);
Result<int> sshare(Words arguments, spec::InvocationContext caller);
Result<int> seff(Words arguments, spec::InvocationContext caller);
Result<int> squeue(Query& query);
Result<int> sinfo(Query& query);
Result<int> scancel(Query& query);
Result<int> sbcast(Query& query);
Result<int> scontrol(Query& query);

// A command has either `run`, which parses its own options, or `answer`.
struct Command {
  std::string_view name;
  const OptionTable& table;
  Result<int> (*answer)(Query&);
  Result<int> (*run)(Words, spec::InvocationContext);
  bool needs_directory = false;  // The others work even in one that has been deleted.
};

// Returns null if Slurm has no command of that name.
const Command* find_command(std::string_view name);
// Runs the command, or the site's own if the command asks about a queue and Ramify has none.
int run_command(const Command& command, Words arguments, const spec::InvocationContext& caller);

// "ramify env", which prints the line of shell that puts the compatible commands first on PATH.
int env_command(Words arguments);

}  // namespace ramify::cmd::slurm
