// The I/O of srun. It loads what the options refer to, acquires the nodes and launches the step.

#include "launcher/cmd/slurm/srun.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "base/os/spawn.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/slurm_errors.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/plan.h"
#include "tree/net/tcp.h"

namespace ramify::cmd::slurm {
namespace {

constexpr std::string_view mpi_types =
    "MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix\nAll are offered to every task at once, with "
    "PMI-1.\n";

// A script that unsets SLURM_JOB_ID wants a job of its own. Under 'ramify alloc' it was never set.
Provider find_provider(const JobContext& context) {
  spec::Resources wanted;
  if (context.variable("SLURM_JOB_ID").empty() && !context.variable("SLURM_JOB_NODELIST").empty())
    wanted.job_id = "";
  return resources::choose_provider(wanted, context.caller);
}

std::optional<int> exit_early(SrunOptions& line) {
  for (Component& each : line.components) {
    if (const auto status = each.options.exit_early()) return status;
  }
  return std::nullopt;
}

void load_context(const SrunOptions& line, JobContext& context) {
  for (const Component& each : line.components)
    context.load_for(each.options, line.owner == JobOwner::nobody);
  if (line.first().options.has("multi-prog")) context.load_file(line.first().command.front());
  if (const std::string path = context.variable("SLURM_HOSTFILE"); !path.empty())
    context.load_file(path);
}

std::optional<SiteSlurm> site_of(const std::string& real_srun, Words environment) {
  if (real_srun.empty()) return std::nullopt;
  return SiteSlurm{[=] { return spec::SlurmRelease::of(real_srun, environment); },
                   [=] { return spec::TaskPlugins::of(environment); },
                   [=](Words of_group) { return spec::options_for_all_gpus(real_srun, of_group); }};
}

// Runs the program of --prolog or --epilog on this host.
void run_hook(const Component& first, JobOption option, const Strings& environment,
              const spec::InvocationContext& caller) {
  if (lowercase(first.options.text_or(option, "none")) == "none") return;
  Strings command = first.command;
  command.insert(command.begin(), *first.options.text(option));
  const auto pid = os::spawn({.command = command,
                              .search_path = search_path_of(caller.environment),
                              .environment = to_envp(environment).data(),
                              .standard_streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                              .attributes = caller.attributes,
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGTERM});
  pid ? waitpid(*pid, nullptr, 0)
      : print_error({fmt::format("--{}: cannot run {}: {}", option.name(), quote(command.front()),
                                 errno_text(pid.error().error))});
}

Result<int> launch_step(const SrunStep& step, const JobSpec& granted, HeldAllocation& held,
                        const JobContext& context) {
  std::optional<winsize> terminal;
  if (step.line.first().options.has("pty") && isatty(STDIN_FILENO))
    ioctl(STDIN_FILENO, TIOCGWINSZ, &terminal.emplace());
  auto launch = complete_spec(step, granted, held, context, terminal);
  if (!launch) return fail(launch.error());
  const JobSpec& spec = launch->spec;
  const auto placement = spec::place_ranks(spec, held.allocation);
  if (!placement) return fail(placement.error());
  if (spec.resources.dry_run)
    return write_all(STDERR_FILENO, spec::describe(*placement, spec, held.allocation.spares));
  if (const Status opened = open_shared_files(launch->files, launch->spec.io.style); !opened)
    return fail(opened.error());

  set_variables(held.allocation.variables, placement_variables(step, *placement));
  const Strings addresses = tree::net::own_addresses();
  set_slurm_variables(
      held.allocation.variables, "LAUNCH_NODE_IPADDR SRUN_COMM_HOST",
      addresses.empty() || held.allocation.is_virtual ? "127.0.0.1" : addresses.front());
  const auto environment = spec::environment_of(spec, held.allocation, context.caller);
  spec::InvocationContext caller = context.caller;
  caller.attributes = step.attributes;

  run_hook(step.line.first(), "prolog", environment, caller);
  Result<int> status = resources::launch(held, spec, *placement, caller);
  run_hook(step.line.first(), "epilog", environment, caller);
  return status;
}

}  // namespace

Result<int> srun(Words arguments, spec::InvocationContext caller) {
  JobContext context{caller};
  SrunOptions line = parse_srun(arguments, caller.environment, find_provider(context));
  if (line.first().options.text("mpi") == "list") return print(mpi_types);
  if (const auto status = exit_early(line)) return *status;

  load_context(line, context);
  const bool asks_slurm = line.owner == JobOwner::slurm && !line.first().options.has("test-only");
  const std::string real_srun =
      asks_slurm ? spec::find_slurm_command("srun", caller.environment) : "";
  SrunStep step = resolve_srun(std::move(line), context, site_of(real_srun, caller.environment));
  if (const auto status = exit_early(step.line)) return *status;

  auto spec = step.specs.cbegin();
  auto held = real_srun.empty()
                  ? resources::acquire_for_step(step.line.provider, *spec, caller)
                  : resources::acquire_slurm_step(real_srun, step.slurm_calls, *spec, caller);
  while (!held && held.error().reason == EndReason::unsatisfiable && spec + 1 != step.specs.cend())
    held = resources::acquire_for_step(step.line.provider, *++spec, caller);
  const spec::ExitStatuses& statuses = spec->policy.statuses;
  if (!held) {
    return print_result({spec::status_of(held.error(), statuses),
                         with_slurms_phrase({held.error().message, held.error().code}).message});
  }

  const Result<int> status = launch_step(step, *spec, *held, context);
  return status ? *status : print_result({statuses.own_failure, status.error().message});
}

}  // namespace ramify::cmd::slurm
