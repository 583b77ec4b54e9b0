#include "launcher/controller/startup.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/os/daemonize.h"
#include "base/step_result.h"
#include "base/version.h"
#include "cgroup/process_table.h"
#include "launcher/controller/client_table.h"
#include "launcher/controller/reloader.h"
#include "launcher/controller/server.h"
#include "launcher/controller/service_manager.h"
#include "launcher/controller/state_monitor.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/job_spec.h"
#include "launcher/spec/manager_tools.h"
#include "launcher/spec/plan.h"
#include "tree/net/message_link.h"
#include "tree/net/tcp.h"

namespace ramify::controller {
namespace {

namespace net = tree::net;

// A controller that exits may release its locks before its port.
constexpr std::chrono::seconds port_release_timeout{2};

// What a controller takes over from the one before it.
struct Inheritance {
  std::optional<proto::ControllerEndpoint> endpoint;
  Fd listener;
  std::optional<proto::ReloadState> reload;
};

std::vector<std::string> addresses_of(const Inventory& inventory) {
  std::vector<std::string> addresses;
  for (const NodeId node : inventory.all()) addresses.push_back(inventory[node].address);
  return addresses;
}

NodeSet local_nodes(const ControllerConfig& config) {
  const Inventory& inventory = config.setup.inventory;
  const proto::ClusterConfig& cluster = config.setup.record.cluster();
  if (cluster.is_virtual() || (cluster.file().empty() && cluster.hosts().empty()))
    return inventory.all();
  const auto is_here = spec::find_this_machine(addresses_of(inventory), config.caller.host_name);
  return inventory.all().where([&](NodeId node) { return is_here[number(node)]; });
}

// The daemons of an earlier controller dial its port, so the same port is used again.
Result<Fd> listen_for_requests(proto::ControllerEndpoint& endpoint, bool is_all_local,
                               Inheritance& inherited) {
  // The socket of a cluster that gains its first other host must be bound anew.
  if (Fd kept = std::move(inherited.listener); kept && is_all_local == endpoint.addresses().empty())
    return kept;
  const auto listen = is_all_local ? net::listen_on_loopback : net::listen_on_all_addresses;
  for (const TimePoint deadline = Clock::now() + port_release_timeout; endpoint.port() != 0;
       std::this_thread::sleep_for(Duration(5))) {
    if (Fd socket = listen(static_cast<std::uint16_t>(endpoint.port()))) return socket;
    if (Clock::now() < deadline) continue;
    if (!inherited.reload) break;
    return fail("the controller cannot listen on port {}: {}", endpoint.port(), errno_text());
  }
  Fd socket = net::listen_below_ephemeral_ports(listen);
  if (!socket) return fail("the controller cannot listen on a port: {}", errno_text());
  endpoint.set_secret(net::to_bytes(net::random_secret()));
  endpoint.set_port(net::local_port(socket.get()));
  return socket;
}

proto::DaemonConfig make_daemon_template(const ControllerConfig& config) {
  proto::DaemonConfig daemon;
  daemon.set_controller_host(config.caller.host_name);
  proto::LaunchPlan::Tree& settings = *daemon.mutable_tree();
  settings.set_executable(config.setup.record.executable());
  settings.set_start_timeout_ms(spec::Policy().start_timeout.count());
  const auto remote =
      spec::choose_remote_shell(addresses_of(config.setup.inventory), config.caller);
  spec::set_remote_shell(settings, remote.shell, config.caller.environment);
  return daemon;
}

// The daemons and their jobs must be ended even if the database cannot be read.
Result<Database> open_database(const ControllerConfig& config) {
  auto database = Database::open(config.directory.database());
  if (database || config.mode != ControllerMode::shutdown_only) return database;
  return Database::open(":memory:");
}

// The signals wait until the server reads them. They stay blocked through a reload.
void prepare_process(const ControllerConfig& config) {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : controller_signals) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  prctl(PR_SET_NAME, "ramify-control");
  cgroup::declare_role(cgroup::Role::daemon);
  if (config.mode == ControllerMode::with_parent) prctl(PR_SET_PDEATHSIG, shutdown_signal);
  umask(S_IRWXG | S_IRWXO);
  std::signal(SIGXFSZ, SIG_IGN);
  unsetenv(notify_variable);  // It is not for the daemons.
}

// Returns only with an error.
Status serve(const ControllerConfig& config, StateLock& lock, Inheritance inherited,
             const Callback& ready) {
  Status has_descriptors =
      check_descriptors(os::raise_descriptor_limit(), config.setup.inventory.size());
  if (!has_descriptors && config.mode != ControllerMode::shutdown_only) return has_descriptors;
  auto database = open_database(config);
  if (!database) return fail(database.error());
  Controller::Setup setup{config.setup.inventory, make_daemon_template(config), local_nodes(config),
                          config.mode == ControllerMode::shutdown_only};
  setup.keeps_trying_nodes = config.mode == ControllerMode::foreground;
  setup.lowest_job_id = lowest_unused_job_id(config.directory);
  setup.has_predecessor = inherited.endpoint.has_value();
  setup.reload = inherited.reload;

  proto::ControllerEndpoint& endpoint = *setup.daemon_template.mutable_controller() =
      inherited.endpoint.value_or(proto::ControllerEndpoint());
  // The daemon of a host that has been removed must still get through, to be told so.
  const bool is_all_local = setup.local == setup.inventory.all() && endpoint.addresses().empty();
  auto listener = listen_for_requests(endpoint, is_all_local, inherited);
  if (!listener) return fail(listener.error());
  endpoint.set_version(std::string(version()));
  endpoint.set_directory(config.directory.path());
  *endpoint.mutable_cluster() = config.setup.record.cluster();
  endpoint.clear_addresses();
  if (!is_all_local) {
    for (std::string& address : net::own_addresses()) endpoint.add_addresses(std::move(address));
  }
  if (Status published = config.directory.publish(endpoint); !published) return published;

  if (config.mode != ControllerMode::foreground) open_log(config.directory);
  run_server({config, lock, *database, std::move(*listener)}, std::move(setup), [&] {
    ready();
    notify_service_manager(config.caller.environment, ServiceState::ready);
  });
  database->close();
  _exit(0);  // 'ramify down' must see its connection close only when this process is gone.
}

void log_start(const ControllerConfig& config, std::string_view verb) {
  const std::string& file = config.setup.record.cluster().file();
  write_log(fmt::format(
      "{} Ramify {} from {}, with {}{} and the state in {}", verb, version(),
      config.setup.record.executable(), count_of(config.setup.inventory.size(), "node"),
      file.empty() ? "" : fmt::format(" of {}", file), config.directory.path().native()));
}

// An older controller tells its successor nothing, but its daemons are in the database.
proto::ReloadState state_of_predecessor(const client::StateDirectory& directory) {
  proto::ReloadState state;
  const Records queue = Database::read_queue(directory.database()).value_or(Records());
  for (const proto::NodeRecord& node : queue.nodes) {
    if (!node.incarnation().empty()) state.add_nodes_up(node.name());
  }
  return state;
}

Status lock_and_serve(const ControllerConfig& config, const Callback& ready) {
  prepare_process(config);
  auto lock = StateLock::acquire(config.directory, config.predecessor);
  if (!lock) return fail(lock.error());
  Inheritance inherited{config.directory.read_endpoint().value_or(std::nullopt)};
  if (config.predecessor) inherited.reload = state_of_predecessor(config.directory);
  return serve(config, *lock, std::move(inherited), ready);
}

// Returns only with an error. `is_serving` tells one that came later from one at the start.
Status take_over(const proto::Handover& handover, StateLock& lock, bool& is_serving) try {
  Inheritance inherited{handover.endpoint(), inherit_descriptor(handover.descriptors().listener()),
                        handover.state()};
  auto setup = restore_setup(handover.setup());
  if (!setup) return fail(setup.error());
  const ControllerConfig config{
      {handover.endpoint().directory(), {}},
      std::move(*setup),
      spec::InvocationContext::capture_without_directory(),
      handover.is_foreground() ? ControllerMode::foreground : ControllerMode::background};
  prepare_process(config);
  return serve(config, lock, std::move(inherited), [&] {
    is_serving = true;
    // This frees the disk that a replaced executable takes.
    inherit_descriptor(handover.descriptors().previous_executable());
    const proto::ReloadResult& result = handover.state().result();
    result.error().empty() ? log_start(config, "reloaded") : write_log(result.error());
    for (const std::string& notice : result.notices()) write_log(notice);
  });
} catch (const std::exception& error) {
  return fail("{}", error.what());
}

}  // namespace

Status start_controller(const ControllerConfig& config) {
  if (config.mode != ControllerMode::foreground)
    return os::daemonize([&](const Callback& ready) { return lock_and_serve(config, ready); });
  close_from(STDERR_FILENO + 1);
  checked(chdir("/"), "cannot leave the current directory");
  return lock_and_serve(config, [&] { log_start(config, "started"); });
}

int run_reloaded_controller(Words arguments) {
  proto::Handover handover;
  const int file = arguments.size() == 1 ? parse_number<int>(arguments[0]).value_or(0) : 0;
  if (const Fd input = inherit_descriptor(file);
      !input || !deserialize(read_memory_file(input), handover) || !handover.has_descriptors())
    return print_error({"'ramify controller' is for Ramify's own use. See 'ramify up --help'"});
  const std::vector<std::string> environment = current_environment();
  StateLock lock({handover.endpoint().directory(), {}}, handover.descriptors());
  bool is_serving = false;
  const Error error = take_over(handover, lock, is_serving).error();
  const int previous = handover.descriptors().previous_executable();
  if (is_serving || previous == 0) return print_error(error);

  // The controller goes back to the Ramify and the setup that it had.
  *handover.mutable_setup() = handover.previous_setup();
  handover.mutable_state()->clear_result();
  handover.mutable_state()->mutable_result()->set_error(
      fmt::format("nothing was reloaded: {}", error.message));
  handover.mutable_descriptors()->clear_listener();
  handover.mutable_descriptors()->clear_previous_executable();
  const Fd executable = inherit_descriptor(previous);
  print_error(execute_controller(fmt::format("/proc/self/fd/{}", previous), handover, environment));
  return print_error(error);
}

}  // namespace ramify::controller
