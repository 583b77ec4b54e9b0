#include "launcher/cmd/broadcast.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/resources/launch.h"

namespace ramify::cmd {

// A broadcast is a step with one rank on each node, all of which read the file as standard input.
Result<int> broadcast(const Broadcast& what, const client::StateDirectory& state,
                      const spec::InvocationContext& context) {
  const Fd file(open(what.source.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0)
    return fail("cannot read {}: {}", quote(what.source), errno_text());
  if (!S_ISREG(info.st_mode))
    return fail("{} is not a regular file. Pack it with tar first", quote(what.source));
  spec::JobSpec step{
      .resources = {.state_directory = state.path(), .step_name = "bcast", .overlaps = true}};
  if (what.job != state.allocation()) step.resources.job_id = what.job;
  step.tasks.programs = {
      {.command = {context.executable, "receive",
                   std::filesystem::path(context.directory) / what.target,
                   std::filesystem::path(what.source).filename(), std::to_string(info.st_size),
                   std::to_string(info.st_mode & ACCESSPERMS), what.replaces ? "replace" : "keep"},
       .directory = "/"}};
  step.tasks.options.set_input(proto::RankOptions::ALL_RANKS);

  auto held = resources::acquire(resources::Provider::job, step.resources, context);
  if (!held) return fail("{}", held.error().message);
  for (spec::Node& node : held->allocation.nodes) node.slots = 1;
  dup2(file.get(), STDIN_FILENO);
  return spec::place_ranks(step, held->allocation).and_then([&](const spec::Placement& placement) {
    return resources::launch(*held, step, placement, context);
  });
}

}  // namespace ramify::cmd
