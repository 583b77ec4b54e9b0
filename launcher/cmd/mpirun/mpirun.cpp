// The I/O of mpirun and mpiexec. It reads the line, places the ranks and launches the step.

#include "launcher/cmd/mpirun/commands.h"
#include "launcher/cmd/mpirun/dialect.h"
#include "launcher/cmd/mpirun/endings.h"
#include "launcher/cmd/mpirun/placing.h"
#include "launcher/cmd/mpirun/singleton.h"
#include "launcher/cmd/mpirun/remote_shell_options.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/placement.h"

namespace ramify::cmd::mpirun {
namespace {

Result<int> run_mpirun(Words arguments, InvocationContext caller, Dialect by_name) {
  using resources::Provider;
  MpirunLine line = read_mpirun_line(arguments, caller.environment, by_name);
  MpirunOptions& all = line.all;
  if (all.has("help") || all.has("version")) return *all.exit_early();
  const Mapping mapping = read_mapping(all);
  std::vector<SharedFile> files;
  JobSpec spec = all.error() ? JobSpec() : resolve_mpirun(line, mapping, caller, files);
  read_endings(all, implied_dialect(line), by_name, spec);
  if (all.error()) return fail("{}", all.error()->message);
  if (const Status opened = open_shared_files(files, spec.io.style); !opened)
    return fail(opened.error());
  if (const Status chosen = choose_remote_shell(all, caller.environment); !chosen)
    return fail(chosen.error());

  // mpirun uses the job in which it runs, but never waits in a queue for a new one.
  const bool is_in_job = resources::choose_provider(spec.resources, caller) == Provider::job;
  auto held = resources::acquire(is_in_job ? Provider::job : Provider::enclosing_job,
                                 spec.resources, caller);
  if (!held) return fail("{}", held.error().message);
  auto placement = place_programs(line, mapping, by_name, *held, spec, caller);
  if (placement && all.has("pmi_args"))
    placement = place_beside_singleton(spec, held->allocation, caller);
  if (!placement) return fail(placement.error());
  const std::uint32_t ranks = placement->layout.size();
  if (spec.tasks.options.input_rank() >= ranks)
    return fail("{}: there are only {}", all.spelling("stdin"), count_of(ranks, "rank"));

  if (all.has("display-map") || all.has("print-rank-map") || all.has("do-not-launch"))
    print(spec::describe(*placement, spec));
  if (!all.has("do-not-launch")) return resources::launch(*held, spec, *placement, caller);
  if (held->handle) held->handle->on_step_ended({});
  return 0;
}

}  // namespace

int mpirun(Words arguments, const InvocationContext& caller) {
  return status_or_report(run_mpirun(arguments, caller, Dialect::open_mpi));
}
int mpiexec(Words arguments, const InvocationContext& caller) {
  const auto run = [&](Words line) {
    return status_or_report(run_mpirun(line, caller, Dialect::hydra));
  };
  return is_singletons_line(arguments) ? serve_singleton(arguments, caller, run) : run(arguments);
}

}  // namespace ramify::cmd::mpirun
