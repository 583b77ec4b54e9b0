#include "launcher/controller/server.h"

#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "launcher/controller/reloader.h"
#include "launcher/controller/service_manager.h"
#include "launcher/controller/state_monitor.h"
#include "launcher/node/daemon_starter.h"
#include "tree/net/listener.h"
#include "tree/net/message_link.h"
#include "tree/net/tcp.h"

namespace ramify::controller {
namespace {

namespace net = tree::net;

constexpr std::size_t max_unauthenticated = 1024;

// The I/O shell. It connects the sockets, the signals and the clock to the Controller.
class Server {
 public:
  Server(ServerContext context, Controller::Setup setup);
  void run();

 private:
  Controller::Actions actions();
  void on_signal(int signal);
  void on_accept(Fd socket);
  Status on_request(ClientId client, std::string_view bytes);
  void on_disconnect(ClientId client, const Error& error);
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
  net::Listener listener_;
  std::map<ClientId, net::MessageLink> links_;
  std::set<ClientId> unauthenticated_;  // They have not yet proved that they know the secret.
  std::uint64_t connections_ = 0;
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
      listener_(loop_, std::move(context.listener),
                [this](Fd socket) { on_accept(std::move(socket)); }),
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
  const auto send = [this](ClientId client, const RpcResponse& response) {
    if (const auto found = links_.find(client); found != links_.end())
      found->second.send(response.has_verbatim() ? Bytes(response.verbatim())
                                                 : serialize(response));
  };
  const auto disconnect = [this](ClientId client) {
    if (const auto found = links_.find(client); found != links_.end())
      found->second.close({"the controller closed the link"});
  };
  const auto check_reload = [this](const proto::ReloadRequest& request) {
    state_monitor_.restore();
    reloader_.check(request);
  };
  return {.nodes = {.send = send,
                    .disconnect = disconnect,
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

void Server::on_accept(Fd socket) {
  if (unauthenticated_.size() == max_unauthenticated)
    links_.erase(unauthenticated_.extract(unauthenticated_.begin()).value());
  const ClientId client{++connections_};
  unauthenticated_.insert(client);
  net::MessageLink::Events events{
      .on_open = [this, client] { unauthenticated_.erase(client); },
      .on_message = std::bind_front(&Server::on_request, this, client),
      .on_close = std::bind_front(&Server::on_disconnect, this, client)};
  const auto secret = net::to_secret(controller_.nodes().endpoint().secret());
  links_.try_emplace(client, loop_, std::move(socket), secret, net::Credentials::Side::parent,
                     net::MessageLink::short_timeout, std::move(events));
}

Status Server::on_request(ClientId client, std::string_view bytes) {
  RpcRequest request;
  // An unreadable request gets an error. If the link were closed, the client would send it again.
  if (!deserialize(bytes, request)) request.Clear();
  if (request.has_registration()) {
    net::MessageLink& link = links_.at(client);
    link.set_stopped(net::MessageLink::StoppedPeer::is_lost);
    for_event().on_request(client, request,
                           {net::peer_address(link.socket()), net::local_address(link.socket())});
    if (controller_.nodes().daemons_are_tasks())
      daemon_starter_.on_registered(request.registration().node());
  } else {
    // Nothing is decided by a node's load, so that needs no cycle.
    (request.has_host_status() ? controller_ : for_event()).on_request(client, request);
  }
  return {};
}

void Server::on_disconnect(ClientId client, const Error& error) {
  links_.erase(client);
  if (unauthenticated_.erase(client) == 0) for_event().on_disconnect(client, error);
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
  after_sending([this] { loop_.stop(); });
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
}

}  // namespace

void run_server(ServerContext context, Controller::Setup setup, const Callback& ready) {
  // It is never destroyed: 'ramify down' must see its connection close only with the process.
  static auto* const server = new Server(std::move(context), std::move(setup));
  ready();
  server->run();
}

}  // namespace ramify::controller
