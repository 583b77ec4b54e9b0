#pragma once

#include <functional>

#include "base/event_loop.h"

namespace ramify::tree::net {

// Hands over each connection to a listening socket.
class Listener {
 public:
  Listener(EventLoop& loop, Fd socket, std::function<void(Fd)> on_accept);

  std::uint16_t port() const;

 private:
  void accept();

  FdWatcher socket_;
  Timer pause_;
  std::function<void(Fd)> on_accept_;
};

}  // namespace ramify::tree::net
