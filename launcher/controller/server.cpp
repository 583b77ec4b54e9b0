#include "launcher/controller/server.h"

#include <unistd.h>

#include <csignal>

#include "base/step_result.h"
#include "base/text.h"
#include "launcher/node/daemon_starter.h"
#include "tree/net/listener.h"
#include "tree/net/message_link.h"
#include "tree/net/tcp.h"

namespace ramify::controller {
namespace {

namespace net = tree::net;

constexpr std::array controller_signals{SIGTERM, SIGINT, SIGHUP, shutdown_signal};
constexpr std::size_t max_unauthenticated = 1024;

// The I/O shell. It connects the sockets, the signals and the clock to the Controller.
class Server {
 public:
  Server(const ControllerConfig& config, Database& database, Controller::Setup setup, Fd listener);
  void run() { loop_.run(); }

 private:
  Controller::Actions actions();
  void on_signal(int signal);
  void on_accept(Fd socket);
  Status on_request(ClientId client, std::string_view bytes);
  void on_disconnect(ClientId client, const Error& error);
  void probe(NodeId node, const proto::NodeEndpoint& endpoint);
  void stop();

  // Every event goes through this, which sets the time and asks for a cycle.
  Controller& for_event();
  void run_cycle();

  const ControllerConfig& config_;
  EventLoop loop_;
  os::Signals signals_;
  net::Listener listener_;
  std::map<ClientId, net::MessageLink> links_;
  std::set<ClientId> unauthenticated_;  // They have not yet proved that they know the secret.
  std::uint64_t connections_ = 0;
  std::map<NodeId, FdWatcher> probes_;
  Controller controller_;
  node::DaemonStarter daemon_starter_;
  Timer next_cycle_{loop_};
  bool cycle_requested_ = false;
};

Server::Server(const ControllerConfig& config, Database& database, Controller::Setup setup,
               Fd listener)
    : config_(config),
      signals_(loop_, controller_signals, std::bind_front(&Server::on_signal, this)),
      listener_(loop_, std::move(listener), [this](Fd socket) { on_accept(std::move(socket)); }),
      controller_(std::move(setup), database, client::wall_clock(), actions()),
      daemon_starter_(loop_, signals_, [this](const proto::DaemonStartResult& start_result) {
        for_event().nodes().on_start_result(std::nullopt, start_result);
      }) {
  for_event();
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
  const auto log = [](const std::string& text) {
    print_error({fmt::format("{}: {}", client::format_time(client::wall_clock()), text)});
  };
  return {.nodes = {.send = send,
                    .disconnect = disconnect,
                    .start_daemon = [this](const auto& daemon) { daemon_starter_.start(daemon); },
                    .probe = std::bind_front(&Server::probe, this)},
          .log = log,
          .stop = [this] { stop(); }};
}

void Server::on_signal(int signal) {
  signal == shutdown_signal ? for_event().shut_down("the end of 'ramify up'") : loop_.stop();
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

void Server::stop() {
  daemon_starter_.cancel_tasks();
  config_.directory.unpublish(config_.cluster_config);
  // Sending takes a turn of the loop.
  loop_.post([this] { loop_.post([this] { loop_.stop(); }); });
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
  next_cycle_.after(std::max(due - client::wall_clock(), Duration(1)), [this] { run_cycle(); });
}

}  // namespace

void run_server(const ControllerConfig& config, Database& database, Controller::Setup setup,
                Fd listener, const Callback& ready) {
  // It is never destroyed: 'ramify down' must see its connection close only with the process.
  static auto* const server = new Server(config, database, std::move(setup), std::move(listener));
  ready();
  server->run();
}

}  // namespace ramify::controller
