#pragma once

#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "tree/net/credit.h"

namespace ramify::tree {

// Where a host's own messages wait until the tree is complete and there is credit for them. A
// body is copied behind its header only then, so a waiting one costs no memory of its own.
class SendQueue {
 public:
  explicit SendQueue(std::function<void(net::CreditedMessage)> send)
      : send_(std::move(send)), window_([](std::size_t) {}) {}

  void add(std::string header, Bytes body) {
    waiting_.emplace_back(std::move(header), std::move(body));
    flush();
  }

  void open() {
    open_ = true;
    flush();
  }

  // To be called after links have taken frames, which may have made room.
  void flush() {
    while (open_ && window_.has_room() && !waiting_.empty()) {
      auto [message, body] = std::move(waiting_.front());
      waiting_.pop_front();
      message += body.view();
      send_(window_.charge(Bytes(std::move(message))));
    }
  }

 private:
  std::function<void(net::CreditedMessage)> send_;
  net::CreditWindow window_;
  std::deque<std::pair<std::string, Bytes>> waiting_;
  bool open_ = false;
};

}  // namespace ramify::tree
