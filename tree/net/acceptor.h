#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "tree/net/bootstrap.h"
#include "tree/net/link.h"

namespace ramify::tree::net {

// The child's side of making a link. It greets the parent over the starter's pipe, answers on that
// pipe and on every connection, and keeps the one on which the parent first speaks.
class Acceptor {
 public:
  struct Events {
    std::function<void(std::unique_ptr<Link>)> on_linked;
    Callback on_abandoned;
  };

  Acceptor(EventLoop& loop, Duplex bootstrap_pipe, const BootstrapRequest& request, Events events);

 private:
  BootstrapReply listen(const BootstrapRequest& request);
  void accept();
  void start_handshake(std::unique_ptr<ByteStream> stream);
  void select_link(std::unique_ptr<Link>& link);

  EventLoop& loop_;
  Credentials credentials_;
  Events events_;
  std::optional<FdWatcher> listener_;
  std::unique_ptr<FabricListener> fabric_listener_;
  std::unique_ptr<Link> pipe_;
  std::list<std::unique_ptr<Link>> candidates_;
};

}  // namespace ramify::tree::net
