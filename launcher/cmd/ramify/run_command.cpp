#include "base/environment.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/run_options.h"
#include "launcher/resources/launch.h"

namespace ramify::cmd::native {
namespace {

using resources::Provider;

resources::AllocationRequest wish_of(const RunOptions& options,
                                     const spec::InvocationContext& caller) {
  resources::AllocationRequest wish{
      .step = options.job_request(),
      .submission = options.submission,
      .program = std::filesystem::path(options.request.programs.front().command.front()).filename(),
      // A rank that launches holds the very CPUs that its launch would wait for.
      .overlaps = options.overlap || find_variable(caller.environment, "RAMIFY_RANK"),
      .dry_run = options.dry_run,
      .state = options.state,
      .job_id = options.job,
      .config = options.config,
      .use_virtual_hosts = options.serves_file_virtually};
  if (wish.submission.job().name().empty()) wish.submission.mutable_job()->set_name(wish.program);
  return wish;
}

// No scheduler takes part. In another manager's job, that gives the hosts unless the user has.
Result<resources::HeldAllocation> take_hosts_as_they_are(RunOptions& options,
                                                         const spec::InvocationContext& caller) {
  if (options.queues())
    return fail("--hold and --dependency need a cluster, and its choice of hosts");
  const auto around = spec::find_enclosing_job(caller.environment);
  if (!around && !options.names_hosts) return fail(around.error());
  resources::HeldAllocation venue;
  if (around && *around) venue = {.nodes = (*around)->hosts, .srun = (*around)->srun};
  if (!options.names_hosts && !venue.nodes.empty()) {
    options.request.hosts = venue.nodes;
    options.count_hosts();
  }
  if (options.terms.time_limit_ms() > 0) venue.time_limit = Duration(options.terms.time_limit_ms());
  return venue;
}

Result<int> run_in(resources::HeldAllocation& venue, const RunOptions& options,
                   const spec::InvocationContext& caller) {
  if (!options.dry_run) return resources::launch_in(venue, options.request, caller);
  if (venue.handle) venue.handle->on_step_ended({});
  return spec::place_ranks(options.request).map([&](const spec::Placement& placement) {
    return print(spec::describe(placement, options.request));
  });
}

Result<int> run(RunOptions options, const spec::InvocationContext& caller) {
  const resources::AllocationRequest wish = wish_of(options, caller);
  const Provider provider =
      options.names_hosts ? Provider::this_machine : resources::choose_provider(wish, caller);
  if ((provider == Provider::this_machine || provider == Provider::enclosing_job) &&
      !options.chooses_nodes()) {
    return take_hosts_as_they_are(options, caller).and_then([&](resources::HeldAllocation venue) {
      return run_in(venue, options, caller);
    });
  }
  if (options.queues() && provider == Provider::job)
    return fail("--hold and --dependency are for jobs, and this is a step");
  auto venue = resources::acquire(wish, caller);
  if (!venue) return print_result(venue.error());
  resources::fill(*venue, options.request);
  return run_in(*venue, options, caller);
}

}  // namespace

int run_command(Words arguments) {
  const auto caller = spec::InvocationContext::capture();
  if (!caller) return print_error(caller.error());
  auto options = parse_run_options(arguments, *caller);
  if (!options) return print_error(options.error());
  if (!options->help.empty()) return print(options->help);
  const Result<int> status = run(std::move(*options), *caller);
  return status ? *status : print_error(status.error());
}

}  // namespace ramify::cmd::native
