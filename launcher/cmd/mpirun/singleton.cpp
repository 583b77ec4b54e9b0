#include "launcher/cmd/mpirun/singleton.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "launcher/spec/host_names.h"
#include "tree/net/tcp.h"

namespace ramify::cmd::mpirun {
namespace {

constexpr std::size_t singleton_word_count = 5;  // The option and its values.

// If the step failed before the proxy connected, the singleton would wait on its port for ever. Any
// command but singinit makes it give up.
void release_singleton(std::string_view port) {
  constexpr int connect_timeout_ms = 1000;
  const Fd socket =
      tree::net::begin_connection("127.0.0.1", parse_number<std::uint16_t>(port).value_or(0));
  pollfd connected{.fd = socket.get(), .events = POLLOUT};
  if (socket && poll(&connected, 1, connect_timeout_ms) == 1)
    write_all(socket.get(), "cmd=mpiexec_failed\n");
}

}  // namespace

bool is_singletons_line(Words arguments) {
  if (!arguments.empty() && arguments.front() == "-v") arguments = arguments.subspan(1);
  return arguments.size() == singleton_word_count && arguments.front() == "-pmi_args";
}

int serve_singleton(Words arguments, const spec::InvocationContext& caller,
                    const std::function<int(Words)>& run) {
  close_from(3);  // The singleton's files and sockets, its listener too, must close when it ends.
  const std::string& port = arguments.last(singleton_word_count)[1];
  // Intel MPI gives the singleton's process id. MPICH gives that of the child which it has forked.
  const std::string pid =
      arguments.back() == std::to_string(getpid()) ? std::to_string(getppid()) : arguments.back();
  Strings line(arguments.begin(), arguments.end());
  line.insert(line.end(),
              {"-n", "1", "-stdin", "none", caller.executable, singleton_proxy_command, port, pid});
  const int status = run(line);
  if (status != 0) release_singleton(port);
  return status;
}

Result<spec::Placement> place_beside_singleton(spec::JobSpec& spec, spec::Allocation& allocation,
                                               const spec::InvocationContext& caller) {
  std::vector<spec::Node>& nodes = allocation.nodes;
  const std::string node_name = spec::value_in(caller.environment, "SLURMD_NODENAME");
  auto here = std::ranges::find_if(nodes, [&](const spec::Node& node) {
    return node.name == node_name || spec::names_this_machine(node.name, caller.host_name);
  });
  if (here == nodes.end() && allocation.is_virtual) here = nodes.begin();
  if (here == nodes.end())
    here = nodes.insert(nodes.begin(), {spec::usable_host_name(caller.host_name), 1});
  spec.tasks.programs.front().distribution =
      spec::Distribution{.method = spec::Distribution::Method::sequence, .hosts = {{here->name}}};
  return spec::place_ranks(spec, allocation);
}

}  // namespace ramify::cmd::mpirun
