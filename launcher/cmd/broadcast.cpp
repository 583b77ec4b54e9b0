#include "launcher/cmd/broadcast.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/resources/launch.h"

namespace ramify::cmd {

// A broadcast is a step with one rank on each node, all of which read the file as standard input.
Result<int> broadcast(const Broadcast& what, const client::StateDirectory& state,
                      const spec::InvocationContext& caller) {
  const Fd file(open(what.source.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0)
    return fail("cannot read {}: {}", quote(what.source), errno_text());
  if (!S_ISREG(info.st_mode))
    return fail("{} is not a regular file. Pack it with tar first", quote(what.source));
  auto allocation = resources::acquire_every_node(state, what.job, "bcast");
  if (!allocation) return fail("{}", allocation.error().message);

  const std::filesystem::path path = std::filesystem::path(caller.directory) / what.target;
  spec::StepSpec request{.programs = {{.command = {caller.executable, "receive", path,
                                                   std::filesystem::path(what.source).filename(),
                                                   std::to_string(info.st_size),
                                                   std::to_string(info.st_mode & ACCESSPERMS),
                                                   what.replaces ? "replace" : "keep"},
                                       .directory = "/"}},
                         .hosts = allocation->nodes,
                         .ranks_per_host = 1,
                         .input = spec::StepSpec::Input::all_ranks};
  dup2(file.get(), STDIN_FILENO);
  return resources::launch_in(*allocation, request, caller);
}

}  // namespace ramify::cmd
