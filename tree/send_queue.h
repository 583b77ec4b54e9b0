#pragma once

#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "tree/net/credit.h"

namespace ramify::tree {

// Holds the messages that a host originates until the tree is complete and there is credit for
// them. A body is copied behind its header only then, so a queued message costs no extra memory.
class SendQueue {
 public:
  explicit SendQueue(std::function<void(net::CreditedMessage)> send) : send_(std::move(send)) {}

  void add(std::string header, Bytes body) {
    waiting_.emplace_back(std::move(header), std::move(body));
    flush();
  }

  bool empty() const { return waiting_.empty(); }

  void open() {
    open_ = true;
    flush();
  }

  // Call this after links have taken frames, since that may have released credit.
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
  net::CreditWindow window_{[](std::size_t) {}};
  std::deque<std::pair<std::string, Bytes>> waiting_;
  bool open_ = false;
};

}  // namespace ramify::tree
