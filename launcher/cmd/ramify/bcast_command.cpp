#include "launcher/cmd/broadcast.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/spec/hostfile.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::native {

int bcast_command(Words arguments) {
  std::optional<std::string> job;
  spec::HostTable table;
  std::string ssh_arguments;
  ClusterCommand bcast("bcast", "Copy a file to every node of this job, or else of the cluster.",
                       "SOURCE TARGET");
  Parser& parser = bcast.parser();
  parser.option("--job", "JOB", read_text(job), "Copy to this job's nodes");
  parser.option(
      "-H,--hosts", "LIST", [&](const std::string& list) { return table.add_list(list); },
      "Copy to these hosts, over ssh");
  parser.option(
      "--hostfile", "FILE", [&](const std::string& path) { return table.add_file(path); },
      "Or to those in this file");
  declare_ssh_option(parser, ssh_arguments);
  return bcast.run(arguments, 2, 2, [&](const auto& paths) -> Result<int> {
    spec::Resources nodes;
    nodes.hosts = table.hosts();
    if (job && !nodes.hosts.empty()) return fail("give either --job or hosts, but not both");
    if (nodes.hosts.empty()) nodes.state_directory = bcast.directory().path();
    if (job != bcast.directory().allocation()) nodes.job_id = job;
    return spec::add_ssh_arguments(bcast.caller().environment, ssh_arguments).and_then([&] {
      return broadcast({paths[0], paths[1]}, nodes, bcast.caller());
    });
  });
}

}  // namespace ramify::cmd::native
