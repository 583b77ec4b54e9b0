#include "launcher/cmd/parser.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/run_options.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::native {
namespace {

Result<int> run_step(const spec::JobSpec& job_spec, const spec::InvocationContext& context) {
  const spec::Resources& wanted = job_spec.resources;
  auto held =
      resources::acquire_for_step(resources::choose_provider(wanted, context), job_spec, context);
  if (!held) return print_result(held.error());
  const auto placement = spec::place_ranks(job_spec, held->allocation);
  if (!placement) return fail(placement.error());
  if (wanted.dry_run) return print(spec::describe(*placement, job_spec, held->allocation.spares));
  return resources::launch(*held, job_spec, *placement, context);
}

}  // namespace

int run_command(Words arguments) {
  auto context = spec::InvocationContext::capture();
  if (!context) return print_error(context.error());
  const auto options = parse_run_options(arguments, *context);
  if (!options) return print_error(options.error());
  if (!options->help.empty()) return print(options->help);
  const Result<int> status =
      spec::add_ssh_arguments(context->environment, options->ssh_arguments).and_then([&] {
        return run_step(options->spec, *context);
      });
  return status ? *status : print_error(status.error());
}

}  // namespace ramify::cmd::native
