#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/event_loop.h"
#include "launcher/stacks/messages.pb.h"
#include "tree/net/listener.h"

namespace ramify::step {

// The prefix of this user's control sockets, in the abstract socket namespace.
std::string control_socket_prefix();

// The socket at which a launcher answers commands such as 'ramify ps'. A client writes one query,
// shuts down its side, and reads one response to the end.
class ControlSocket {
 public:
  using Reply = std::function<void(const proto::InspectResponse&)>;
  using OnQuery = std::function<void(const proto::InspectQuery&, Reply)>;

  // If the socket cannot be made, the step runs without it.
  ControlSocket(EventLoop& loop, OnQuery on_query);

 private:
  struct Client {
    FdWatcher socket;
    std::string query;
    Bytes unsent;
  };

  void accept(Fd socket);
  void read(std::uint64_t id);
  void write(std::uint64_t id);

  EventLoop& loop_;
  OnQuery on_query_;
  std::optional<tree::net::Listener> listener_;
  std::map<std::uint64_t, Client> clients_;
  std::uint64_t client_count_ = 0;
};

}  // namespace ramify::step
