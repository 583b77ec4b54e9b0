#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "base/text.h"
#include "launcher/cmd/option_table.h"
#include "launcher/spec/invocation_context.h"

// The commands that stand in for Slurm's. Each returns its status.
namespace ramify::cmd::slurm {

int srun(Words arguments, const spec::InvocationContext& caller);
int sbatch(Words arguments, const spec::InvocationContext& caller);
int salloc(Words arguments, const spec::InvocationContext& caller);
int squeue(Words arguments, const spec::InvocationContext& caller);
int sinfo(Words arguments, const spec::InvocationContext& caller);
int sacct(Words arguments, const spec::InvocationContext& caller);
int sstat(Words arguments, const spec::InvocationContext& caller);
int scancel(Words arguments, const spec::InvocationContext& caller);
int sbcast(Words arguments, const spec::InvocationContext& caller);
int scontrol(Words arguments, const spec::InvocationContext& caller);

struct Command {
  std::string_view name;
  int (*run)(Words, const spec::InvocationContext&);
  const OptionTable& table;
  bool needs_cluster = true;
};

// Returns null if Slurm has no command of that name.
const Command* find_command(std::string_view name);
// Runs the command, or the site's own if the command asks about a queue and Ramify has none.
int run_command(const Command& command, Words arguments, const spec::InvocationContext& caller);

Result<std::filesystem::path> compat_directory();
// The line of shell that puts it first on PATH, which "ramify env" prints.
Result<std::string> path_export_line();
int env_command(Words arguments);

}  // namespace ramify::cmd::slurm
