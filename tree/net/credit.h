#pragma once

// Credit-based flow control, in which a message holds its credit for as long as it exists.

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "base/bytes.h"

namespace ramify::tree::net {

// A sender may begin a message while it has used less credit than this.
inline constexpr std::size_t window_size = std::size_t{512} * 1024;
// A file goes to many hosts at once, and with a small window each would wait for the slowest.
inline constexpr std::size_t files_window_size = std::size_t{4} * 1024 * 1024;

// The fixed overhead bounds the length of a queue of tiny messages.
inline std::size_t cost_of(std::size_t message_size) { return message_size + 128; }

// A message that occupies its sender's window until its last copy is destroyed. A relay queues
// copies on its other links, so back-pressure reaches the source with no further bookkeeping.
struct CreditedMessage {
  Bytes bytes;
  std::shared_ptr<void> credit;
};

// Counts the credit held by the messages from one source that still exist.
class CreditWindow {
 public:
  // `on_release` runs inside a message's destructor, so it must not send or destroy anything.
  explicit CreditWindow(std::function<void(std::size_t cost)> on_release)
      : state_(std::make_shared<State>(State{0, std::move(on_release)})) {}

  CreditedMessage charge(Bytes bytes) {
    const std::size_t cost = cost_of(bytes.size());
    state_->in_use += cost;
    const auto release = [weak = std::weak_ptr(state_), cost](void*) {
      if (const auto state = weak.lock()) {
        state->in_use -= cost;
        state->on_release(cost);
      }
    };
    return {std::move(bytes), std::shared_ptr<void>(state_.get(), release)};
  }

  bool has_room(std::size_t size = window_size) const { return state_->in_use < size; }

 private:
  struct State {
    std::size_t in_use;
    std::function<void(std::size_t)> on_release;
  };

  std::shared_ptr<State> state_;  // Shared, because a message may outlive its window.
};

}  // namespace ramify::tree::net
