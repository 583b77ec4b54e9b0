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
  // While it is paused, new connections wait in the kernel's queue.
  void set_paused(bool is_paused);

 private:
  void accept();

  FdWatcher socket_;
  Timer retry_;
  std::function<void(Fd)> on_accept_;
  bool is_paused_ = false;
  bool has_backlog_ = false;  // A connection came during the pause.
};

}  // namespace ramify::tree::net
