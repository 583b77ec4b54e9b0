#include "launcher/cmd/slurm/commands.h"

#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "launcher/client/state_directory.h"
#include "launcher/cmd/slurm/accounting_option_tables.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/cmd/slurm/slurm_errors.h"
#include "launcher/spec/installation.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

constexpr auto compatible_commands = std::to_array<Command>({
    {"srun", srun_table, nullptr, srun, true},
    {"sbatch", sbatch_table, nullptr, sbatch, true},
    {"salloc", salloc_table, nullptr, salloc, true},
    {"squeue", squeue_table, squeue},
    {"sinfo", sinfo_table, sinfo},
    {"sacct", sacct_table, nullptr, sacct},
    {"scancel", scancel_table, scancel},
    {"sbcast", sbcast_table, sbcast, nullptr, true},
    {"scontrol", scontrol_table, scontrol},
    {"sstat", sstat_table, nullptr, sstat},
    {"sacctmgr", sacctmgr_table, nullptr, sacctmgr},
    {"sshare", sshare_table, nullptr, sshare},
    {"seff", seff_table, nullptr, seff},
});

// Without a Ramify cluster, the site's own command runs instead. It returns if there is none.
void exec_real_slurm(std::string_view name, Words arguments,
                     const spec::InvocationContext& caller) {
  const client::StateDirectory directory(std::nullopt, caller.environment);
  if (directory.was_named() || directory.has_controller() || !spec::has_slurm(caller.environment))
    return;
  const std::string real = spec::find_slurm_command(name, caller.environment);
  Strings command{real};
  command.insert(command.end(), arguments.begin(), arguments.end());
  execv(real.c_str(), const_cast<char* const*>(to_envp(command).data()));
}

}  // namespace

const Command* find_command(std::string_view name) {
  const auto* found = std::ranges::find(compatible_commands, name, &Command::name);
  return found == compatible_commands.end() ? nullptr : found;
}

int run_command(const Command& command, Words arguments, const spec::InvocationContext& caller) {
  // Neither srun nor "scontrol show hostnames" needs a cluster.
  const bool concerns_names = arguments.size() > 1 && arguments[1].starts_with("host");
  if (command.name != "srun" && !concerns_names) exec_real_slurm(command.name, arguments, caller);
  std::signal(SIGPIPE, SIG_IGN);  // Writing to a dead controller must not kill the command.
  if (command.run)
    return status_or_report(command.run(arguments, caller).map_error(with_slurms_phrase));
  Query query{QueryOptions(command.table), caller};
  query.options.add_variables(caller.environment);
  query.operands = query.options.add_mixed_words(arguments);
  return status_or_report(command.answer(query).map_error(with_slurms_phrase));
}

int env_command(Words arguments) {
  if (!arguments.empty()) {
    return print(
        "Usage: eval \"$(ramify env)\"\n\nPuts Ramify's srun, sbatch, mpirun and their like first "
        "on PATH.\n");
  }
  const auto line = spec::compat_directory().map(spec::path_export_line);
  return line ? print(*line + '\n') : print_error(line.error());
}

}  // namespace ramify::cmd::slurm
