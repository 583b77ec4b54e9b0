#include "launcher/controller/controller.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/os/daemonize.h"
#include "base/text.h"
#include "cgroup/process_table.h"
#include "launcher/controller/job_start.h"
#include "launcher/controller/rpc_handler.h"
#include "launcher/node/daemon_starter.h"
#include "launcher/spec/job_spec.h"
#include "launcher/spec/manager_tools.h"
#include "launcher/spec/plan.h"
#include "sched/node_requirement.h"
#include "tree/net/listener.h"
#include "tree/net/message_link.h"
#include "tree/net/tcp.h"

namespace ramify::controller {
namespace {

namespace net = tree::net;

constexpr int shutdown_signal = SIGUSR1;
constexpr std::array controller_signals{SIGTERM, SIGINT, SIGHUP, shutdown_signal};
constexpr std::size_t max_unauthenticated = 1024;
constexpr std::chrono::seconds save_retry_interval{1};  // While the database cannot be written.
constexpr std::chrono::seconds startup_wait{3};

// The I/O shell. It connects the sockets, the clock and the database to the classes that decide.
class Controller {
 public:
  Controller(const ControllerConfig& config, Database& database,
             proto::DaemonConfig daemon_template, NodeSet local, Fd listener);
  void run() { loop_.run(); }

 private:
  JobManager::Actions manager_actions();
  void on_accept(Fd socket);
  Status on_request(ClientId client, std::string_view bytes);
  void on_disconnect(ClientId client, const Error& error);
  void send(ClientId client, const RpcResponse& response);
  void shut_down(const std::string& caller);

  void request_cycle();
  void run_cycle();
  Time report_start();
  void finish_shutdown();

  const ControllerConfig& config_;
  Database& database_;
  EventLoop loop_;
  os::Signals signals_;
  net::Listener listener_;
  std::map<ClientId, net::MessageLink> links_;
  std::set<ClientId> unauthenticated_;  // They have not yet proved that they know the secret.
  std::uint64_t connections_ = 0;

  ResponseQueue responses_;
  JobManager manager_;
  NodeManager node_manager_;
  RpcHandler rpc_handler_{manager_, database_, node_manager_, responses_};
  node::DaemonStarter daemon_starter_;

  Timer next_cycle_{loop_};
  bool cycle_requested_ = false;
  // Queued jobs should get the best nodes, and not those that happen to come up first.
  Time startup_wait_end_ = client::wall_clock() + startup_wait;
  std::map<ClientId, Time> up_clients_;  // Each 'ramify up', and when to tell it of a delay.
  std::vector<ClientId> down_clients_;
  bool is_shutting_down_ = false;
  std::optional<std::string> shutdown_caller_;  // Set until the jobs have been cancelled.
};

Controller::Controller(const ControllerConfig& config, Database& database,
                       proto::DaemonConfig daemon_template, NodeSet local, Fd listener)
    : config_(config),
      database_(database),
      signals_(loop_, controller_signals,
               [this](int signal) {
                 signal == shutdown_signal ? shut_down("the end of 'ramify up'") : loop_.stop();
               }),
      listener_(loop_, std::move(listener), [this](Fd socket) { on_accept(std::move(socket)); }),
      manager_(config.inventory, database.load(), database.next_job_id(), client::wall_clock(),
               manager_actions()),
      node_manager_(
          manager_, std::move(daemon_template), std::move(local),
          {.send = std::bind_front(&Controller::send, this),
           .start_daemon = [this](const auto& daemon) { daemon_starter_.start(daemon); }}),
      daemon_starter_(loop_, signals_, [this](const proto::DaemonStartResult& start_result) {
        request_cycle();
        node_manager_.on_start_result(std::nullopt, start_result);
      }) {
  request_cycle();
}

JobManager::Actions Controller::manager_actions() {
  const auto start_script = [this](NodeId node, proto::NodeCommand command, proto::Job job) {
    // As in Slurm, the script's variables state the memory that it got by default.
    if (const auto partition = manager_.inventory().partition(job.partition()))
      sched::apply_default_memory(*job.mutable_request(), **partition);
    add_script(*command.mutable_start(), job, database_.script_of(job));
    node_manager_.send_command(node, command);
  };
  return {.command = std::bind_front(&NodeManager::send_command, &node_manager_),
          .start_script = start_script,
          .on_change = std::bind_front(&RpcHandler::on_job_change, &rpc_handler_),
          .signal_steps = std::bind_front(&RpcHandler::signal_steps, &rpc_handler_)};
}

void Controller::on_accept(Fd socket) {
  if (unauthenticated_.size() == max_unauthenticated)
    links_.erase(unauthenticated_.extract(unauthenticated_.begin()).value());
  const ClientId client{++connections_};
  unauthenticated_.insert(client);
  net::MessageLink::Events events{
      .on_open = [this, client] { unauthenticated_.erase(client); },
      .on_message = std::bind_front(&Controller::on_request, this, client),
      .on_close = std::bind_front(&Controller::on_disconnect, this, client)};
  const auto secret = net::to_secret(node_manager_.endpoint().secret());
  links_.try_emplace(client, loop_, std::move(socket), secret, net::Credentials::Side::parent,
                     std::move(events));
}

Status Controller::on_request(ClientId client, std::string_view bytes) {
  RpcRequest request;
  // An unreadable request gets an error. If the link were closed, the client would send it again.
  if (!deserialize(bytes, request)) request.Clear();
  const std::optional<NodeId> node = node_manager_.node_of(client);
  if (request.has_host_status()) {  // Nothing is decided by it, so it needs no cycle.
    if (node) node_manager_.on_host_status(*node, request.host_status());
    return {};
  }
  request_cycle();
  switch (request.kind_case()) {
    case RpcRequest::kRegistration: {
      net::MessageLink& link = links_.at(client);
      link.set_stopped(net::MessageLink::StoppedPeer::is_lost);
      node_manager_.on_registration(
          client, request.registration(),
          {net::peer_address(link.socket()), net::local_address(link.socket())});
      if (node_manager_.daemons_are_tasks())
        daemon_starter_.on_registered(request.registration().node());
      break;
    }
    case RpcRequest::kJobStatus:
      if (node) manager_.on_job_status(*node, request.job_status());
      break;
    case RpcRequest::kDaemonStarted:
      if (node) node_manager_.on_start_result(node, request.daemon_started());
      break;
    case RpcRequest::kShuttingDown:
      if (node) manager_.on_node_down(*node, request.shutting_down());
      break;
    case RpcRequest::kAdopted: rpc_handler_.on_adopted(request.adopted()); break;
    case RpcRequest::kUp:
      node_manager_.restart_daemons(config_.inventory.in_service());
      up_clients_[client] = manager_.now() + startup_wait;
      break;
    case RpcRequest::kDown:
      down_clients_.push_back(client);
      shut_down(request.caller());
      break;
    default: rpc_handler_.on_request(client, request);
  }
  return {};
}

void Controller::on_disconnect(ClientId client, const Error& error) {
  links_.erase(client);
  if (unauthenticated_.erase(client) > 0) return;
  request_cycle();
  up_clients_.erase(client);
  node_manager_.on_disconnect(client, error.message);
  rpc_handler_.on_disconnect(client);
}

void Controller::send(ClientId client, const RpcResponse& response) {
  if (const auto found = links_.find(client); found != links_.end()) found->second.send(response);
}

void Controller::shut_down(const std::string& caller) {
  request_cycle();
  if (!std::exchange(is_shutting_down_, true)) shutdown_caller_ = caller;
}

// Every event calls this first. Events that arrive together share one pass and one transaction.
void Controller::request_cycle() {
  manager_.advance_to(client::wall_clock());
  if (!std::exchange(cycle_requested_, true)) next_cycle_.soon([this] { run_cycle(); });
}

void Controller::run_cycle() {
  cycle_requested_ = false;
  manager_.advance_to(client::wall_clock());
  Time due = node_manager_.process_timers();
  // A job may have ended while there was no controller, so none is cancelled until nodes report.
  if (shutdown_caller_ && !manager_.node_table().awaits_any())
    rpc_handler_.close(*std::exchange(shutdown_caller_, {}));
  due = std::min(due, rpc_handler_.process_timers());
  if (startup_wait_end_ != never &&
      (startup_wait_end_ <= manager_.now() || node_manager_.awaited().empty()))
    startup_wait_end_ = never;
  const bool may_start = startup_wait_end_ == never && !is_shutting_down_ &&
                         !config_.shutdown_only && manager_.save_error().empty();
  due = std::min({due, startup_wait_end_, manager_.process_timers(may_start)});
  due = std::min(due, report_start());
  const bool was_saving = manager_.save_error().empty();
  const Status saved = database_.save(manager_.unsaved());
  if (saved) {
    manager_.on_saved();
    if (!was_saving) due = manager_.now();
  } else {
    manager_.on_save_failed(saved.error());
    if (was_saving)
      print_error({client::format_time(manager_.now()) + ": " + saved.error().message});
    due = std::min(due, manager_.now() + save_retry_interval);
  }
  if (is_shutting_down_ && !shutdown_caller_) finish_shutdown();

  for (auto& [client, response] : std::exchange(responses_.entries, {})) {
    if (response.has_done() && !saved)
      response.set_error("that is done, but not yet saved: " + saved.error().message);
    send(client, response);
  }
  if (!cycle_requested_)
    next_cycle_.after(std::max(due - client::wall_clock(), Duration(1)), [this] { run_cycle(); });
}

Time Controller::report_start() {
  if (up_clients_.empty()) return never;
  const NodeSet awaited = node_manager_.awaited();
  Time due = never;
  for (auto& [client, notice_due] : up_clients_) {
    if (awaited.empty()) {
      responses_.add(client).set_json(report_nodes(manager_));
    } else if (notice_due <= manager_.now()) {
      notice_due = never;
      responses_.add(client).set_notice("still waiting for " + config_.inventory.fold(awaited));
    }
    due = std::min(due, notice_due);
  }
  if (awaited.empty()) up_clients_.clear();
  return due;
}

void Controller::finish_shutdown() {
  if (!manager_.queue().running().empty()) return;
  node_manager_.stop_daemons();
  if (!node_manager_.is_empty() || manager_.node_table().awaits_any()) return;
  daemon_starter_.cancel_tasks();
  config_.directory.unpublish(config_.cluster_config);
  rpc_handler_.reject_waiters();
  for (const ClientId client : std::exchange(down_clients_, {}))
    responses_.add(client).mutable_done();
  // Sending takes a turn of the loop.
  loop_.post([this] { loop_.post([this] { loop_.stop(); }); });
}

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
  Controller controller(config, *database, std::move(daemon_template), std::move(local),
                        std::move(*listener));
  ready();
  controller.run();
  database->close();
  _exit(0);  // 'ramify down' must see its connection close only when this process is gone.
}

}  // namespace

Status start_controller(const ControllerConfig& config) {
  return config.directory.create().and_then(
      [&] { return os::daemonize([&](const Callback& ready) { return serve(config, ready); }); });
}

}  // namespace ramify::controller
