#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "tree/net/bootstrap.h"
#include "tree/net/link.h"
#include "tree/net/listener.h"

namespace ramify::tree::net {

// The child's side of connecting to its parent. It listens, and sends its addresses over the
// bootstrap pipe. It then answers the handshake on that pipe and on every connection, and keeps the
// link on which the parent sends the first frame.
class Acceptor {
 public:
  struct Events {
    std::function<void(std::unique_ptr<Link>)> on_linked;
    Callback on_abandoned;  // The bootstrap pipe closed before there was a link.
  };

  Acceptor(EventLoop& loop, Duplex bootstrap_pipe, const BootstrapRequest& request, Events events);

 private:
  BootstrapReply listen(const BootstrapRequest& request);
  void start_handshake(std::unique_ptr<ByteStream> stream);
  void select_link(std::unique_ptr<Link>& link);

  EventLoop& loop_;
  Credentials credentials_;
  Events events_;
  std::optional<Listener> listener_;
  std::unique_ptr<FabricListener> fabric_listener_;
  std::unique_ptr<Link> pipe_;
  std::list<std::unique_ptr<Link>> candidates_;
};

}  // namespace ramify::tree::net
