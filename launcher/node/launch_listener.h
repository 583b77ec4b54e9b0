#pragma once

#include <list>

#include "launcher/spec/messages.pb.h"
#include "tree/net/listener.h"
#include "tree/net/secure_channel.h"

namespace ramify::node {

// Where the members of a step's tree ask a node daemon for an agent.
class LaunchListener {
 public:
  // An error is told to the caller.
  using Handler = std::function<Status(const proto::LaunchRequest& request, const Fd& connection)>;

  LaunchListener(EventLoop& loop, Fd listener, const tree::net::Secret& secret, Handler handler);

  std::uint16_t port() const { return listener_.port(); }

 private:
  struct PendingConnection {
    FdWatcher socket;
    Timer timeout;
    std::string received;
  };
  using Connections = std::list<PendingConnection>;

  void accept(Fd socket);
  void read_request(Connections::iterator client);
  void dispatch(std::string_view box, const Fd& connection);

  EventLoop& loop_;
  tree::net::Secret secret_;
  Handler handler_;
  tree::net::Listener listener_;
  Connections pending_;
};

}  // namespace ramify::node
