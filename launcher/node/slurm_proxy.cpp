#include "launcher/node/slurm_proxy.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <set>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/os/signals.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/agent/keeper.h"
#include "launcher/node/launch_listener.h"
#include "launcher/node/task_exchange.h"
#include "tree/net/tcp.h"

namespace ramify::node {
namespace {

constexpr std::string_view info_prefix = "ramify-slurm-proxy";
constexpr std::array proxy_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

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

std::optional<std::string> read_exactly(int fd, std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const ReadResult block = read_some(fd, std::min(size - bytes.size(), max_read_size));
    if (block.ended) return std::nullopt;
    bytes += block.data;
  }
  return bytes;
}

// Slurm runs the site's TaskEpilog when a task ends, so each must last as long as its rank.
int wait_for_end_of_step() {
  prctl(PR_SET_NAME, "ramify-task");
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  while (!read_some(STDIN_FILENO).ended) {
  }
  return 0;
}

class SlurmProxy {
 public:
  SlurmProxy(Fd listener, ProxyInput input, std::vector<spec::EnvironmentChanges> tasks)
      : input_(std::move(input)),
        tasks_(std::move(tasks)),
        signals_(loop_, proxy_signals, [](int) {}),  // Slurm signals the keepers too.
        launch_listener_(loop_, std::move(listener), input_.secret,
                         std::bind_front(&SlurmProxy::on_launch_request, this)),
        launcher_(loop_, duplicate(STDIN_FILENO)) {}

  void run() {
    const ProxyInfo info{.node = getenv_or("SLURMD_NODENAME"),
                         .address = address_towards_launcher(),
                         .port = launch_listener_.port(),
                         .node_index = numeric_variable("SLURM_NODEID"),
                         .nodes = numeric_variable("SLURM_STEP_NUM_NODES"),
                         .tasks = tasks_on_node(),
                         .cpus = numeric_variable("SLURM_CPUS_ON_NODE"),
                         .step = numeric_variable("SLURM_STEP_ID"),
                         .gpus = numeric_variable("SLURM_GPUS_ON_NODE")};
    write_all(STDOUT_FILENO, info.write());
    launcher_.when_readable([this] {
      input_closed_ = true;
      exit_if_idle();
    });
    loop_.run();
  }

 private:
  Status on_launch_request(const proto::LaunchRequest& request, const Fd& connection) {
    const auto bootstrap = admit(request, seen_requests_);
    if (!bootstrap) return fail(bootstrap.error());
    const auto keeper = agent::fork_keeper(connection, connection, [&] {
      return agent::supervise_agent(*bootstrap, std::bind_front(&SlurmProxy::amend, this));
    });
    return keeper.map([&](pid_t pid) {
      ++keepers_;
      signals_.on_exit(pid, [this](int, const rusage&) {
        --keepers_;
        exit_if_idle();
      });
    });
  }

  void amend(proto::LaunchPlan& plan, const agent::StepSandbox&) const {
    plan.mutable_attributes()
        ->clear_cpus();  // Slurm has chosen them, whatever the launcher's were.
    spec::apply_task_changes(plan, input_.exported_digests, tasks_);
  }

  void exit_if_idle() {
    if (input_closed_ && keepers_ == 0) loop_.stop();
  }

  ProxyInput input_;
  std::vector<spec::EnvironmentChanges> tasks_;
  EventLoop loop_;
  os::Signals signals_;
  LaunchListener launch_listener_;
  FdWatcher launcher_;
  std::set<std::uint64_t> seen_requests_;
  std::size_t keepers_ = 0;
  bool input_closed_ = false;
};

}  // namespace

// The format is the secret, four bytes of length, and the digests with a null character after each.
std::string ProxyInput::write() const {
  std::string digests;
  for (const std::string& entry : exported_digests) digests.append(entry).push_back('\0');
  std::string bytes = tree::net::to_bytes(secret);
  append_integer(bytes, static_cast<std::uint32_t>(digests.size()));
  return bytes + digests;
}

std::optional<ProxyInput> ProxyInput::read(int fd) {
  const auto head = read_exactly(fd, sizeof(tree::net::Secret) + sizeof(std::uint32_t));
  if (!head) return std::nullopt;
  std::string_view length = std::string_view(*head).substr(sizeof(tree::net::Secret));
  const auto digests = read_exactly(fd, take_integer<std::uint32_t>(length));
  if (!digests) return std::nullopt;
  const auto entries = words(*digests, std::string(1, '\0'));
  return ProxyInput{tree::net::to_secret(head->substr(0, sizeof(tree::net::Secret))),
                    {entries.begin(), entries.end()}};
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
  auto input = ProxyInput::read(STDIN_FILENO);
  if (!input) return 0;
  const SlurmTask task{.node = getenv_or("SLURMD_NODENAME"),
                       .local_id = numeric_variable("SLURM_LOCALID"),
                       .tasks_on_node = tasks_on_node()};
  auto tasks = gather_task_changes(
      input->secret, task, spec::changes_in_task(input->exported_digests, current_environment()));
  if (!tasks) return print_error(tasks.error());
  if (tasks->empty()) return wait_for_end_of_step();

  Fd listener = tree::net::listen_on_all_addresses();
  if (!listener) return print_error({"cannot listen on a port: " + errno_text()});
  SlurmProxy(std::move(listener), std::move(*input), std::move(*tasks)).run();
  return 0;
}

}  // namespace ramify::node
