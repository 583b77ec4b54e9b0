#pragma once

#include <cstdint>
#include <functional>

#include "base/event_loop.h"

namespace ramify::tree::net {

// Accepts connections on a listening socket, and passes each to a callback.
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
