#include "test/sim/queue/network.h"

#include <algorithm>
#include <utility>

#include "test/sim/queue/trace.h"
#include "tree/net/message_link.h"

namespace ramify::sim::queue {
namespace {

constexpr Duration heartbeat_interval = 2s;
constexpr Duration handshake_timeout = 15s;
constexpr Duration retransmission_interval = 1s;

Duration silence_timeout(Role role) {
  using tree::net::MessageLink;
  return role == Role::controller || role == Role::daemon ? MessageLink::short_timeout
                                                          : MessageLink::long_timeout;
}

}  // namespace

void Network::cut(Host host, Direction direction) {
  ++cuts_[host][direction];
  refresh_all(0ms);
}

void Network::heal(Host host, Direction direction) {
  --cuts_[host][direction];
  refresh_all(retransmission_interval);
}

void Network::set_stopped(bool is_stopped) {
  is_stopped_ = is_stopped;
  refresh_all(2ms);
}

void Network::reset_connections(Host host) {
  for (Socket& socket : sockets_) {
    if (socket.host != host || !socket.is_open || socket.role == Role::launcher) continue;
    world_.count("connections reset");
    break_off(socket);
    break_off(*socket.peer);
  }
}

void Network::drop_unsent(Host host) {
  for (Socket& socket : sockets_) {
    if (socket.host == host && socket.is_open) socket.peer->incoming.clear();
  }
}

Socket& Network::connect(Host host, Role role, Silences& silences) {
  Socket& own = sockets_.emplace_back(Socket{host, role, silences, Timer(world_)});
  Socket& accepted =
      sockets_.emplace_back(Socket{controller_host, Role::controller, silences, Timer(world_)});
  own.peer = &accepted;
  accepted.peer = &own;
  on_accept(accepted);
  return own;
}

void Network::send(Socket& socket, const RpcRequest& request) {
  transmit(*socket.peer, [this, &socket, request] {
    if (world_.is_traced)
      world_.trace(controller_host, "hears from {}: {}", name_of(socket.host), describe(request));
    socket.peer->on_request(request);
  });
  on_traffic(socket.host, false);
}

void Network::send(Socket& socket, const RpcResponse& response) {
  transmit(*socket.peer, [this, &socket, response] {
    if (world_.is_traced) world_.trace(socket.peer->host, "hears: {}", describe(response));
    if (socket.is_open) socket.silences.end(world_.now());
    socket.peer->on_response(response);
  });
  on_traffic(socket.peer->host, response.command().has_start());
}

void Network::transmit(Socket& to, Task arrival) {
  if (!to.is_open) return;
  const Duration latency = world_.latency();
  to.incoming.emplace_back(world_.now() + latency, std::move(arrival));
  world_.events.after(latency, [this, &to] { refresh(to); });
}

// The socket loses any number of the last messages, and then learns that the connection is gone.
void Network::break_off(Socket& to) {
  if (!to.is_open) return;
  for (auto lost = world_.random.between<std::size_t>(0, to.incoming.size()); lost > 0; --lost) {
    world_.count("messages lost");
    to.incoming.pop_back();
  }
  transmit(to, [this, &to] { fail(to, {"the link closed"}, 0s); });
}

void Network::mark_closed(Socket& socket, Nanos silent_for) {
  // The other end may have a newer connection by now.
  if (socket.peer->is_open || socket.role != Role::controller)
    socket.silences.begin(world_.now() - silent_for);
  socket.is_open = false;
  socket.silence_timer.cancel();
  socket.incoming.clear();
  break_off(*socket.peer);
}

void Network::close(Socket& socket) {
  if (socket.is_open) mark_closed(socket, 0s);
}

void Network::fail(Socket& socket, const Error& error, Nanos silent_for) {
  if (socket.role == Role::daemon || socket.peer->role == Role::daemon)
    world_.trace(socket.host, "loses {}: {}", name_of(socket.peer->host), error.message);
  mark_closed(socket, silent_for);
  socket.on_close(error);
}

bool Network::hears_peer(const Socket& socket) const {
  if (!is_stopped_) return passes(socket.peer->host, socket.host);
  if (socket.role == Role::controller) return true;  // It counts no silence while it is stopped.
  return socket.role != Role::command && connects(socket.host, controller_host);
}

void Network::refresh(Socket& socket) {
  const bool receives =
      passes(socket.peer->host, socket.host) && (!is_stopped_ || socket.role != Role::controller);
  while (receives && !socket.incoming.empty() && socket.incoming.front().first <= world_.now()) {
    const Task arrival = std::move(socket.incoming.front().second);
    socket.incoming.pop_front();
    arrival();
  }
  if (!socket.is_open || hears_peer(socket)) return socket.silence_timer.cancel();
  if (socket.silence_timer.is_set()) return;
  // The last heartbeat came up to an interval ago, and silence is judged only once an interval.
  const Duration timeout = silence_timeout(socket.role);
  socket.silence_timer.after(timeout + world_.between(-heartbeat_interval, heartbeat_interval),
                             [this, &socket, timeout] {
                               fail(socket, {"it has been silent", ErrorCode::timed_out}, timeout);
                             });
}

void Network::refresh_all(Duration max_delay) {
  for (Socket& socket : sockets_) {
    if (socket.is_open)
      world_.events.after(world_.between(0ms, max_delay), [this, &socket] { refresh(socket); });
  }
}

Connection::Connection(World& world, Network& network, Host host, Role role, Silences& silences,
                       Events events)
    : world_(world),
      network_(network),
      host_(host),
      role_(role),
      silences_(silences),
      events_(std::move(events)) {
  redial_.after(world_.latency(), [this] { dial(world_.now()); });
}

void Connection::send(const RpcRequest& request) {
  if (socket_) network_.send(*socket_, request);
}

void Connection::close() {
  redial_.cancel();
  if (socket_) network_.close(*std::exchange(socket_, nullptr));
}

void Connection::dial(Nanos began) {
  if (!network_.connects(host_, controller_host) || network_.is_stopped()) {
    if (world_.now() - began >= handshake_timeout)
      return retry_later({"it gave no answer", ErrorCode::timed_out});
    return redial_.after(retransmission_interval, [this, began] { dial(began); });
  }
  if (!network_.on_accept) {
    // It has learnt that no controller runs, so the time until now counts against nobody.
    silences_.end(world_.now());
    silences_.begin(world_.now());
    return retry_later({"refused", ErrorCode::refused});
  }
  socket_ = &network_.connect(host_, role_, silences_);
  socket_->on_response = [this](const RpcResponse& response) { events_.received(response); };
  socket_->on_close = [this](const Error& error) {
    socket_ = nullptr;
    retry_later(error);
  };
  backoff_ = {};
  events_.opened();
}

void Connection::retry_later(const Error& error) {
  backoff_ = std::clamp<Duration>(2 * backoff_, 10ms, 250ms);
  redial_.after(backoff_ + world_.latency(), [this] { dial(world_.now()); });
  events_.failed(error);
}

}  // namespace ramify::sim::queue
