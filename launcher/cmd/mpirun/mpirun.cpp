// The I/O of mpirun and mpiexec. It reads the line, places the ranks and launches the step.

#include <unistd.h>

#include "base/file.h"
#include "launcher/cmd/mpirun/commands.h"
#include "launcher/cmd/mpirun/dialect.h"
#include "launcher/cmd/mpirun/directives.h"
#include "launcher/cmd/mpirun/endings.h"
#include "launcher/cmd/mpirun/placing.h"
#include "launcher/cmd/mpirun/remote_shell_options.h"
#include "launcher/cmd/mpirun/singleton.h"
#include "launcher/cmd/mpirun/variables.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/placement.h"
#include "launcher/spec/spares.h"

namespace ramify::cmd::mpirun {
namespace {

Status report_pid(const MpirunOptions& options) {
  const auto target = options.text("report-pid");
  if (!target) return {};
  const bool is_stream = target == "-" || target == "+";
  const int stream = target == "-" ? STDOUT_FILENO : STDERR_FILENO;
  const Fd file = is_stream ? duplicate(stream) : open_output(*target, OpenMode::truncate);
  const int error = file ? write_all(file.get(), fmt::format("{}\n", getpid())) : errno;
  if (error == 0) return {};
  return fail("{}: cannot write {}: {}", options.spelling("report-pid"), quote(*target),
              errno_text(error));
}

// mpirun uses the job in which it runs, but never waits in a queue for a new one. Its spares come
// later, from the hosts that its line names.
resources::AllocationResult acquire_whole_job(JobSpec spec, const InvocationContext& caller) {
  using resources::Provider;
  if (const Status usable = spec::check_spares(spec); !usable)
    return tl::unexpected(to_result(usable.error()));
  spec.resources.spares = 0;
  const bool is_in_job = resources::choose_provider(spec.resources, caller) == Provider::job;
  return resources::acquire_for_step(is_in_job ? Provider::job : Provider::enclosing_job, spec,
                                     caller);
}

Result<int> run_mpirun(const Command& command, Words arguments, InvocationContext caller) {
  const Dialect by_name = command.dialect;
  OptionTable table = mpirun_table;
  table.command = command.name;
  MpirunLine line =
      read_mpirun_line(arguments, caller.environment, by_name, table, command.is_certain);
  MpirunOptions& all = line.all;
  if (all.has("help")) return print(help_of(table));
  if (all.has("version")) return print(version_of(command));
  if (all.has("info")) return print(hydra_build_details());
  expand_directives(all);
  const Mapping mapping = read_mapping(all);
  std::vector<SharedFile> files;
  JobSpec spec = all.error() ? JobSpec() : resolve_mpirun(line, mapping, caller, files);
  if (all.error()) return fail("{}", all.error()->message);
  for (const std::string& warning : all.warnings()) print_error({warning});
  if (const Status reported = report_pid(all); !reported) return fail(reported.error());
  if (const Status opened = open_shared_files(files, spec.io.style); !opened)
    return fail(opened.error());
  if (const Status chosen = choose_remote_shell(all, caller.environment); !chosen)
    return fail(chosen.error());

  auto held = acquire_whole_job(spec, caller);
  if (!held) return fail("{}", held.error().message);
  auto hosts = read_hosts(line, mapping, held->allocation.nodes_for_spawns(), caller.host_name);
  if (!hosts) return fail(hosts.error());
  auto spares = take_spares(*hosts, mapping, spec.resources.spares, caller.host_name);
  if (!spares) return fail(spares.error());
  // A hostfile's spelling may be all that shows the dialect.
  const std::optional<Dialect> implied = implied_dialect(line, hosts->table);
  if (implied.value_or(by_name) == Dialect::hydra) unbuffer_fortran(caller, spec.tasks);
  read_endings(all, implied, by_name, spec);

  auto placement = place_programs(line, std::move(*hosts), by_name, *held, spec, caller);
  if (placement && all.has("pmi_args"))
    placement = place_beside_singleton(spec, held->allocation, caller);
  if (!placement) return fail(placement.error());
  held->allocation.spares = std::move(*spares);
  spec::give_slots_to_spares(held->allocation);
  resolve_after_placement(line, placement->layout, spec);
  if (all.error()) return fail("{}", all.error()->message);

  if (all.has("display-map") || all.has("print-rank-map") || all.has("do-not-launch"))
    print(spec::describe(*placement, spec, held->allocation.spares));
  if (!all.has("do-not-launch")) return resources::launch(*held, spec, *placement, caller);
  if (held->handle) held->handle->on_step_ended({});
  return 0;
}

}  // namespace

int run_command(const Command& command, Words arguments, const InvocationContext& caller) {
  const auto run = [&](Words line) { return status_or_report(run_mpirun(command, line, caller)); };
  const bool is_singletons = command.dialect == Dialect::hydra && is_singletons_line(arguments);
  return is_singletons ? serve_singleton(arguments, caller, run) : run(arguments);
}

}  // namespace ramify::cmd::mpirun
