#include "launcher/node/slurm_proxy.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <set>

#include "base/abstract_socket.h"
#include "base/bytes.h"
#include "base/environment.h"
#include "base/os/signals.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/agent/keeper.h"
#include "launcher/overlay/launch_listener.h"
#include "launcher/spec/site_slurm_environment.h"
#include "tree/net/tcp.h"

namespace ramify::node {
namespace {

constexpr std::string_view info_prefix = "ramify-slurm-proxy";
constexpr std::array proxy_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};
constexpr std::string_view null_character{"\0", 1};
const std::string end_of_digests(2, '\0');

using TaskChanges = std::vector<spec::EnvironmentChanges>;  // By local id.

std::vector<std::string> split_at_nulls(std::string_view text) {
  const auto entries = words(text, null_character);
  return {entries.begin(), entries.end()};
}

std::uint32_t numeric_variable(const char* name) {
  return parse_number<std::uint32_t>(getenv_or(name)).value_or(0);
}

// The address from which this host reaches the launcher's. Connecting a datagram socket sends
// nothing.
std::string address_towards_launcher() {
  sockaddr_in launcher{.sin_family = AF_INET, .sin_port = htons(9)};
  const Fd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (inet_pton(AF_INET, getenv_or("SLURM_LAUNCH_NODE_IPADDR").c_str(), &launcher.sin_addr) == 1 &&
      connect(probe.get(), reinterpret_cast<const sockaddr*>(&launcher), sizeof launcher) == 0) {
    return tree::net::local_address(probe.get());
  }
  const std::vector<std::string> own = tree::net::own_addresses();
  return own.empty() ? "127.0.0.1" : own.front();
}

std::uint32_t tasks_on_node() {
  return static_cast<std::uint32_t>(split(getenv_or("SLURM_GTIDS"), ',').size());
}

// The task that collects the others' changes reads them here, until its standard input ends.
TaskChanges receive_changes(const Fd& socket, const tree::net::Secret& secret,
                            const spec::EnvironmentChanges& own) {
  TaskChanges all(tasks_on_node(), own);
  for (std::set received{numeric_variable("SLURM_LOCALID")}; received.size() < all.size();) {
    std::array watched{pollfd{.fd = socket.get(), .events = POLLIN},
                       pollfd{.fd = STDIN_FILENO, .events = POLLIN}};
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    if (watched[1].revents != 0) return {};
    const auto text = tree::net::decrypt_message(secret, read_some(socket.get()).data);
    if (!text) continue;
    std::string_view rest = *text;
    const auto local_id = take_integer<std::uint32_t>(rest);
    if (local_id >= all.size()) continue;
    all[local_id] = split_at_nulls(rest);
    received.insert(local_id);
  }
  return all;
}

// The first task of the node to call this gets Slurm's changes to the environment of every task
// there. The others send it theirs, and get none. A datagram socket can receive as soon as it is
// bound, so the tasks may come in any order. Other users can write to its abstract address, but can
// neither foresee that nor encrypt a message.
Result<TaskChanges> gather_task_changes(const ProxyInput& input) {
  const auto own = spec::changes_in_task(input.exported_digests, current_environment());
  const std::string node = getenv_or("SLURMD_NODENAME");
  const tree::net::Secret key = tree::net::derive_key(input.secret, "tasks on " + node);
  const AbstractAddress address("ramify-tasks-" + to_hex(tree::net::to_bytes(key)));
  const Fd exchange(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (address.bind_socket(exchange)) return receive_changes(exchange, input.secret, own);
  if (errno != EADDRINUSE)
    return fail("cannot make a socket for the tasks on {}: {}", node, errno_text());

  std::string local_id;
  append_integer(local_id, numeric_variable("SLURM_LOCALID"));
  const std::string message =
      tree::net::encrypt_message(input.secret, local_id + join(own, null_character));
  if (address.connect_socket(exchange) &&
      send(exchange.get(), message.data(), message.size(), 0) >= 0)
    return {};
  return fail("task {} on {} cannot pass on the {} bytes of variables that Slurm gave it: {}",
              numeric_variable("SLURM_LOCALID"), node, message.size(), errno_text());
}

// Starts an agent for each launch request, until standard input has ended and no keeper is left.
int serve_launch_requests(const ProxyInput& input, const TaskChanges& tasks) {
  Fd socket = tree::net::listen_on_all_addresses();
  if (!socket) return print_error({"cannot listen on a port: " + errno_text()});
  EventLoop loop;
  bool is_ending = false;  // Slurm signals the keepers too, so only new agents need stopping.
  os::Signals signals(loop, proxy_signals, [&](int signal) { is_ending |= signal == SIGTERM; });
  std::size_t awaited = 1;  // The end of the input, and each keeper.
  const auto on_end = [&](auto&&...) {
    if (--awaited == 0) loop.stop();
  };
  const auto resolve = [&](auto&&...) {
    return agent::LocalResources{.exported_digests = input.exported_digests, .slurm_tasks = tasks};
  };
  std::set<std::uint64_t> seen;
  const auto on_request = [&](const proto::LaunchRequest& request, const Fd& connection) -> Status {
    if (is_ending) return fail("Slurm is ending the job on this node");
    if (Status admitted = overlay::admit(request, seen); !admitted) return admitted;
    const auto bootstrap = tree::net::decode_bootstrap_request(request.bootstrap());
    if (!bootstrap) return fail(bootstrap.error());
    const auto supervise = [&] { return agent::supervise_agent(*bootstrap, resolve); };
    return agent::fork_keeper(connection, connection, supervise).map([&](pid_t keeper) {
      ++awaited;
      signals.on_exit(keeper, on_end);
    });
  };
  const overlay::LaunchListener listener(loop, std::move(socket), input.secret, on_request);
  const ProxyInfo info{.node = getenv_or("SLURMD_NODENAME"),
                       .address = address_towards_launcher(),
                       .port = listener.port(),
                       .node_index = numeric_variable("SLURM_NODEID"),
                       .nodes = numeric_variable("SLURM_STEP_NUM_NODES"),
                       .tasks = tasks_on_node(),
                       .cpus = numeric_variable("SLURM_CPUS_ON_NODE"),
                       .step = numeric_variable("SLURM_STEP_ID"),
                       .gpus = numeric_variable("SLURM_GPUS_ON_NODE")};
  write_all(STDOUT_FILENO, info.write());
  FdWatcher launcher(loop, duplicate(STDIN_FILENO));
  launcher.when_readable(on_end);
  loop.run();
  write_all(STDOUT_FILENO, fmt::format("{}\n", proxy_exit_line));
  return 0;
}

}  // namespace

// The secret is followed by the digests, with a null character between them and two at the end.
std::string ProxyInput::write() const {
  return tree::net::to_bytes(secret) + join(exported_digests, null_character) + end_of_digests;
}

std::optional<ProxyInput> ProxyInput::read(int fd) {
  std::string bytes;
  while (bytes.size() < sizeof secret + end_of_digests.size() || !bytes.ends_with(end_of_digests)) {
    const ReadResult block = read_some(fd);
    if (block.ended) return std::nullopt;
    bytes += block.data;
  }
  return ProxyInput{tree::net::to_secret(bytes.substr(0, sizeof secret)),
                    split_at_nulls(bytes.substr(sizeof secret))};
}

std::string ProxyInfo::write() const {
  return fmt::format("{} {} {} {} {} {} {} {} {} {}\n", info_prefix, node, address, port,
                     node_index, nodes, tasks, cpus, step, gpus);
}

std::optional<ProxyInfo> ProxyInfo::read(std::string_view line) {
  const auto fields = words(line);
  if (fields.size() != 10 || fields.front() != info_prefix) return std::nullopt;
  ProxyInfo info{.node = std::string(fields[1]), .address = std::string(fields[2])};
  auto field = fields.begin() + 3;
  for (std::uint32_t* value :
       {&info.port, &info.node_index, &info.nodes, &info.tasks, &info.cpus, &info.step, &info.gpus})
    *value = parse_number<std::uint32_t>(*field++).value_or(0);
  if (info.node_index >= info.nodes || info.nodes > max_hosts) return std::nullopt;
  return info;
}

int run_slurm_proxy() {
  if (getenv_or("SLURM_LOCALID").empty())
    return print_error({"'ramify slurm-proxy' is for Ramify's own use"});
  prctl(PR_SET_NAME, "ramify-proxy");
  os::ignore_stray_signals();
  const auto input = ProxyInput::read(STDIN_FILENO);
  if (!input) return 0;
  const auto tasks = gather_task_changes(*input);
  if (!tasks) return print_error(tasks.error());
  if (!tasks->empty()) return serve_launch_requests(*input, *tasks);

  // Slurm runs the site's TaskEpilog when a task ends, so each must last as long as its rank.
  prctl(PR_SET_NAME, "ramify-task");
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  while (!read_some(STDIN_FILENO).ended) continue;
  return 0;
}

}  // namespace ramify::node
