#pragma once

#include <functional>

#include "base/os/worker_thread.h"
#include "tree/net/credit.h"

namespace ramify::step {

// Reads the launcher's standard input, no faster than the ranks consume it. An empty block marks
// the end.
class InputSource {
 public:
  using OnBlock = std::function<void(tree::net::CreditedMessage)>;

  InputSource(EventLoop& loop, OnBlock on_block, std::function<void(int error)> on_error);

 private:
  void read_if_wanted();
  void on_read(std::string block, int error);

  OnBlock on_block_;
  std::function<void(int)> on_error_;
  os::WorkerThread worker_;
  Timer next_read_;
  tree::net::CreditWindow window_;
  bool reading_ = false;  // Stays set after the end.
};

}  // namespace ramify::step
