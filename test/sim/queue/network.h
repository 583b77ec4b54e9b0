#pragma once

// Models of TCP, MessageLink and client::Connection. Messages arrive in order, wait while their
// path is cut, and may be lost only from the tail of a connection that breaks. Heartbeats are not
// sent: a socket whose path is cut sets a timer instead.

#include <array>
#include <deque>
#include <functional>
#include <list>

#include "launcher/client/messages.pb.h"
#include "test/sim/queue/world.h"

namespace ramify::sim::queue {

using proto::RpcRequest;
using proto::RpcResponse;

// Who is at one end of a connection.
enum class Role {
  controller,
  daemon,
  launcher,  // It holds a job or a step.
  command,   // It alone takes a stopped controller for a lost one.
};

struct Socket {
  Host host;
  Role role;
  Silences& silences;  // Of the end that dialled.
  Timer silence_timer;
  Socket* peer = nullptr;
  bool is_open = true;
  std::list<std::pair<Nanos, Task>> incoming;  // With the time at which each is due.

  std::function<void(const RpcRequest&)> on_request;
  std::function<void(const RpcResponse&)> on_response;
  std::function<void(const Error&)> on_close;  // Not called for Network::close().
};

class Network {
 public:
  enum Direction { inward, outward };

  explicit Network(World& world) : world_(world) {}

  // Cuts add up, and each needs its own heal.
  void cut(Host host, Direction direction);
  void heal(Host host, Direction direction);
  bool connects(Host one, Host other) const { return passes(one, other) && passes(other, one); }
  // The controller's kernel still answers while its process is stopped.
  void set_stopped(bool is_stopped);
  bool is_stopped() const { return is_stopped_; }
  // A launcher's connection is spared, since its reset cannot be told from its exit.
  void reset_connections(Host host);
  void drop_unsent(Host host);

  Socket& connect(Host host, Role role, Silences& silences);
  void send(Socket& socket, const RpcRequest& request);
  void send(Socket& socket, const RpcResponse& response);
  void close(Socket& socket);

  std::function<void(Socket&)> on_accept;  // Unset while no controller runs.
  // For each message to or from that host.
  std::function<void(Host, bool is_start)> on_traffic;

 private:
  bool passes(Host from, Host to) const {
    return cuts_[from][outward] == 0 && cuts_[to][inward] == 0;
  }
  bool hears_peer(const Socket& socket) const;
  void transmit(Socket& to, Task arrival);
  void break_off(Socket& to);
  void mark_closed(Socket& socket, Nanos silent_for);
  void fail(Socket& socket, const Error& error, Nanos silent_for);
  void refresh(Socket& socket);
  void refresh_all(Duration max_delay);

  World& world_;
  std::array<std::array<int, 2>, login_host + 1> cuts_{};
  bool is_stopped_ = false;
  std::deque<Socket> sockets_;
};

// A connection to the controller, which dials again whenever it is lost.
class Connection {
 public:
  struct Events {
    Task opened;
    std::function<void(const RpcResponse&)> received;
    std::function<void(const Error&)> failed;
  };

  Connection(World& world, Network& network, Host host, Role role, Silences& silences,
             Events events);

  bool is_open() const { return socket_ != nullptr; }
  void send(const RpcRequest& request);  // It is dropped if the connection is not open.
  void close();                          // For good.

 private:
  void dial(Nanos began);
  void retry_later(const Error& error);

  World& world_;
  Network& network_;
  Host host_;
  Role role_;
  Silences& silences_;
  Events events_;
  Socket* socket_ = nullptr;
  Timer redial_{world_};
  Duration backoff_{};
};

}  // namespace ramify::sim::queue
