#include "launcher/controller/server.h"

#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "launcher/controller/client_links.h"
#include "launcher/controller/reloader.h"
#include "launcher/controller/service_manager.h"
#include "launcher/controller/state_monitor.h"
#include "launcher/node/daemon_starter.h"
#include "tree/net/tcp.h"

namespace ramify::controller {
namespace {

namespace net = tree::net;

// The I/O shell. It connects the sockets, the signals and the clock to the Controller.
class Server {
 public:
  Server(ServerContext context, Controller::Setup setup);
  void run();

 private:
  Controller::Actions actions();
  void on_signal(int signal);
  ClientLinks::Events link_events();
  void on_request(ClientId client, RpcRequest request, const NodeManager::Route& route);
  void probe(NodeId node, const proto::NodeEndpoint& endpoint);
  void replace(proto::ReloadState state);
  void stop();
  void after_sending(Callback task);

  // Every event goes through this, which sets the time and asks for a cycle.
  Controller& for_event();
  void run_cycle();

  const ControllerConfig& config_;
  const StateLock& lock_;
  const int listening_socket_;
  EventLoop loop_;
  os::Signals signals_;
  ClientLinks links_;
  std::map<NodeId, FdWatcher> probes_;
  Controller controller_;
  node::DaemonStarter daemon_starter_;
  StateMonitor state_monitor_;
  Reloader reloader_;
  bool is_reloading_ = false;  // As systemd has last been told.
  Timer next_cycle_{loop_};
  bool cycle_requested_ = false;
};

Server::Server(ServerContext context, Controller::Setup setup)
    : config_(context.config),
      lock_(context.lock),
      listening_socket_(context.listener.get()),
      signals_(loop_, controller_signals, std::bind_front(&Server::on_signal, this)),
      links_(loop_, std::move(context.listener),
             net::to_secret(setup.daemon_template.controller().secret()), setup.inventory.size(),
             link_events()),
      controller_(std::move(setup), context.database, client::wall_clock(), actions()),
      daemon_starter_(loop_, signals_,
                      [this](const proto::DaemonStartResult& start_result) {
                        for_event().nodes().on_start_result(std::nullopt, start_result);
                      }),
      state_monitor_(loop_, config_, context.lock, context.database,
                     controller_.nodes().endpoint()),
      reloader_(loop_, signals_, config_, [this](proto::ReloadResult result) {
        for_event().reloads().on_checked(std::move(result));
      }) {
  for_event();
}

void Server::run() {
  loop_.run();
  state_monitor_.restore();
}

Controller::Actions Server::actions() {
  const auto check_reload = [this](const proto::ReloadRequest& request) {
    state_monitor_.restore();
    reloader_.check(request);
  };
  return {.nodes = {.send = std::bind_front(&ClientLinks::send, &links_),
                    .disconnect = std::bind_front(&ClientLinks::disconnect, &links_),
                    .start_daemon = [this](const auto& daemon) { daemon_starter_.start(daemon); },
                    .probe = std::bind_front(&Server::probe, this)},
          .log = write_log,
          .stop = [this] { stop(); },
          .check_reload = check_reload,
          .replace = std::bind_front(&Server::replace, this)};
}

void Server::on_signal(int signal) {
  if (signal == shutdown_signal) return for_event().shut_down("the end of 'ramify up'");
  if (signal == SIGHUP) return for_event().reloads().on_request(std::nullopt, {});
  write_log(fmt::format("the controller ends on {}, and the jobs run on", signal_name(signal)));
  loop_.stop();
}

ClientLinks::Events Server::link_events() {
  return {.on_request = std::bind_front(&Server::on_request, this),
          .on_disconnect = [this](ClientId id,
                                  const Error& error) { for_event().on_disconnect(id, error); },
          .set_away = [this](ClientId id, bool is_away) { for_event().set_away(id, is_away); },
          .is_daemon = [this](ClientId id) { return controller_.nodes().node_of(id).has_value(); },
          .log = write_log};
}

void Server::on_request(ClientId client, RpcRequest request, const NodeManager::Route& route) {
  const std::string node = request.registration().node();
  // Nothing is decided by a node's load, so that needs no cycle.
  Controller& controller = request.has_host_status() ? controller_ : for_event();
  controller.on_request(client, std::move(request), route);
  if (!node.empty() && controller_.nodes().daemons_are_tasks()) daemon_starter_.on_registered(node);
}

// A daemon that is still dying lets the probe connect, and then resets it. One that lives closes
// it.
void Server::probe(NodeId node, const proto::NodeEndpoint& endpoint) {
  const auto judge = [this, node, port = endpoint.port()](int error) {
    probes_.erase(node);
    if (error == ECONNREFUSED || error == ECONNRESET)
      for_event().nodes().on_probe_refused(node, port);
  };
  probes_.erase(node);
  Fd socket =
      net::begin_connection(endpoint.address(), static_cast<std::uint16_t>(endpoint.port()));
  if (!socket) return loop_.post([judge, error = errno] { judge(error); });
  FdWatcher& watcher = probes_.try_emplace(node, loop_, std::move(socket)).first->second;
  watcher.when_readable([judge, fd = watcher.fd()] { judge(net::connection_error(fd)); });
}

void Server::replace(proto::ReloadState state) {
  after_sending([this, state = std::move(state)] {
    if (controller_.is_shutting_down()) return for_event().reloads().on_checked({});
    state_monitor_.restore();
    reloader_.replace(controller_.nodes().endpoint(), lock_, listening_socket_, state);
  });
}

void Server::stop() {
  daemon_starter_.cancel_tasks();
  state_monitor_.unpublish();
  links_.when_delivered([this] { after_sending([this] { loop_.stop(); }); });
}

// Sending takes a turn of the loop.
void Server::after_sending(Callback task) {
  loop_.post([this, task = std::move(task)] { loop_.post(task); });
}

Controller& Server::for_event() {
  controller_.advance_to(client::wall_clock());
  if (!std::exchange(cycle_requested_, true)) next_cycle_.soon([this] { run_cycle(); });
  return controller_;
}

void Server::run_cycle() {
  cycle_requested_ = false;
  controller_.advance_to(client::wall_clock());
  const Time due = controller_.run_cycle();
  state_monitor_.set_next_job(controller_.jobs().queue().next_id());
  if (const bool reloads = controller_.reloads().is_active();
      reloads != std::exchange(is_reloading_, reloads)) {
    notify_service_manager(config_.caller.environment,
                           reloads ? ServiceState::reloading : ServiceState::ready);
  }
  next_cycle_.after(std::max(due - client::wall_clock(), Duration(1)), [this] { run_cycle(); });
  links_.after_cycle();
}

}  // namespace

void run_server(ServerContext context, Controller::Setup setup, const Callback& ready) {
  // It is never destroyed: 'ramify down' must see its connection close only with the process.
  static auto* const server = new Server(std::move(context), std::move(setup));
  ready();
  server->run();
}

}  // namespace ramify::controller
