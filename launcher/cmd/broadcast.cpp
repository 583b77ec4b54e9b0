#include "launcher/cmd/broadcast.h"

#include <filesystem>

#include "base/text.h"
#include "launcher/resources/launch.h"

namespace ramify::cmd {

// A broadcast is a step that makes its one copy and starts no rank.
Result<int> broadcast(const Broadcast& what, spec::Resources nodes,
                      const spec::InvocationContext& context) {
  std::error_code error;
  const auto source = std::filesystem::status(what.source, error);
  if (error) return fail("cannot read {}: {}", quote(what.source), error.message());
  if (!is_regular_file(source))
    return fail("{} is not a regular file. Pack it with tar first", quote(what.source));
  spec::JobSpec step{.resources = std::move(nodes)};
  step.resources.step_name = "bcast";
  step.resources.overlaps = true;
  step.tasks.programs = {{.command = {"bcast"}}};
  step.tasks.options.set_input(proto::RankOptions::NO_RANK);
  step.tasks.options.set_starts_no_ranks(true);
  proto::Copy& copy = *step.tasks.options.add_copies();
  copy.set_use(proto::Copy::TO_TARGET);
  copy.set_source(what.source);
  copy.set_name(what.target);
  copy.set_keeps_existing(!what.replaces);

  using resources::Provider;
  auto held = resources::acquire(step.resources.hosts.empty() ? Provider::job : Provider::host_list,
                                 step.resources, context);
  if (!held) return fail("{}", held.error().message);
  for (spec::Node& node : held->allocation.nodes) node.slots = 1;
  return spec::place_ranks(step, held->allocation).and_then([&](const spec::Placement& placement) {
    return resources::launch(*held, step, placement, context);
  });
}

}  // namespace ramify::cmd
