#pragma once

#include <functional>

#include "base/os/worker_thread.h"
#include "tree/net/credit.h"

namespace ramify::step {

// Reads the launcher's standard input no faster than the ranks do. An empty parcel is the end.
class InputSource {
 public:
  struct Events {
    std::function<void(tree::net::CreditedMessage)> read;
    std::function<void(int error)> failed;
  };

  InputSource(EventLoop& loop, Events events);

 private:
  void read_if_wanted();
  void take(std::string block, int error);

  Events events_;
  os::WorkerThread worker_;
  Timer next_read_;
  tree::net::CreditWindow window_;
  bool reading_ = false;  // Stays set after the end.
};

}  // namespace ramify::step
