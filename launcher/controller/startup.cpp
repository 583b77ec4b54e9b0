#include "launcher/controller/startup.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/os/daemonize.h"
#include "base/version.h"
#include "cgroup/process_table.h"
#include "launcher/controller/server.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/job_spec.h"
#include "launcher/spec/manager_tools.h"
#include "launcher/spec/plan.h"
#include "tree/net/message_link.h"
#include "tree/net/tcp.h"

namespace ramify::controller {
namespace {

namespace net = tree::net;

std::vector<std::string> addresses_of(const Inventory& inventory) {
  std::vector<std::string> addresses;
  for (const NodeId node : inventory.all()) addresses.push_back(inventory[node].address);
  return addresses;
}

NodeSet local_nodes(const ControllerConfig& config) {
  const Inventory& inventory = config.inventory;
  const proto::ClusterConfig& cluster = config.cluster_config;
  if (cluster.is_virtual() || (cluster.file().empty() && cluster.hosts().empty()))
    return inventory.all();
  const auto is_here = spec::find_this_machine(addresses_of(inventory), config.caller.host_name);
  return inventory.all().where([&](NodeId node) { return is_here[number(node)]; });
}

// The daemons of an earlier controller dial its port, so the same port is used again.
Result<Fd> listen_for_requests(proto::ControllerEndpoint& endpoint, bool is_all_local) {
  const auto listen = is_all_local ? net::listen_on_loopback : net::listen_on_all_addresses;
  if (endpoint.port() != 0) {
    if (Fd socket = listen(static_cast<std::uint16_t>(endpoint.port()))) return socket;
  }
  Fd socket = net::listen_below_ephemeral_ports(listen);
  if (!socket) return fail("the controller cannot listen on a port: {}", errno_text());
  endpoint.set_secret(net::to_bytes(net::random_secret()));
  endpoint.set_port(net::local_port(socket.get()));
  return socket;
}

Status serve(const ControllerConfig& config, const Callback& ready) {
  prctl(PR_SET_NAME, "ramify-control");
  cgroup::declare_role(cgroup::Role::daemon);
  if (config.ends_with_parent) prctl(PR_SET_PDEATHSIG, shutdown_signal);
  umask(S_IRWXG | S_IRWXO);
  os::raise_descriptor_limit();
  std::signal(SIGXFSZ, SIG_IGN);
  const auto lock = config.directory.lock();
  if (!lock) return fail(lock.error());
  auto database = Database::open(config.directory.database());
  if (!database) return fail(database.error());

  proto::DaemonConfig daemon_template;
  daemon_template.set_controller_host(config.caller.host_name);
  proto::LaunchPlan::Tree& settings = *daemon_template.mutable_tree();
  settings.set_executable(config.caller.executable);
  settings.set_start_timeout_ms(spec::Policy().start_timeout.count());
  const auto remote = spec::choose_remote_shell(addresses_of(config.inventory), config.caller);
  spec::set_remote_shell(settings, remote.shell, config.caller.environment);

  NodeSet local = local_nodes(config);
  const bool is_all_local = local == config.inventory.all();
  proto::ControllerEndpoint& endpoint = *daemon_template.mutable_controller() =
      config.directory.find_endpoint().value_or(std::nullopt).value_or(proto::ControllerEndpoint());
  auto listener = listen_for_requests(endpoint, is_all_local);
  if (!listener) return fail(listener.error());
  endpoint.set_version(std::string(version()));
  endpoint.set_directory(config.directory.path());
  *endpoint.mutable_cluster() = config.cluster_config;
  endpoint.clear_addresses();
  if (!is_all_local) {
    for (std::string& address : net::own_addresses()) endpoint.add_addresses(std::move(address));
  }
  if (Status published = config.directory.publish(endpoint); !published) return published;

  const Fd log(
      open(config.directory.log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  dup2(log.get(), STDERR_FILENO);
  run_server(config, *database,
             {config.inventory, std::move(daemon_template), std::move(local), config.shutdown_only},
             std::move(*listener), ready);
  database->close();
  _exit(0);  // 'ramify down' must see its connection close only when this process is gone.
}

}  // namespace

Status start_controller(const ControllerConfig& config) {
  return config.directory.create().and_then(
      [&] { return os::daemonize([&](const Callback& ready) { return serve(config, ready); }); });
}

}  // namespace ramify::controller
