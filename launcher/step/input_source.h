#pragma once

#include <functional>
#include <vector>

#include "base/os/worker_thread.h"
#include "base/size.h"
#include "tree/net/credit.h"

namespace ramify::step {

// Reads the launcher's standard input, no faster than the ranks consume it. An empty block marks
// the end. For a step that may restart, it keeps what it has read, unless that was typed.
class InputSource {
 public:
  using OnBlock = std::function<void(tree::net::CreditedMessage)>;

  static constexpr std::size_t max_kept_size = 64 * mebibyte;

  InputSource(EventLoop& loop, bool may_restart, std::function<void(int error)> on_error);

  // Passes on all input from its start, until stop().
  void start(OnBlock on_block);
  void stop() { on_block_ = nullptr; }
  // Whether another start() would give the same input.
  bool can_repeat() const { return size_read_ <= max_kept_size || !keeps_input_; }

 private:
  void send_blocks();
  void read_if_wanted();
  void on_read(std::string block, int error);

  OnBlock on_block_;
  std::function<void(int)> on_error_;
  os::WorkerThread worker_;
  Timer next_read_;
  tree::net::CreditWindow window_;
  bool reading_ = false;  // Stays set after the end.
  bool keeps_input_;
  std::size_t size_read_ = 0;
  std::vector<Bytes> blocks_;
  std::size_t next_block_ = 0;
};

}  // namespace ramify::step
