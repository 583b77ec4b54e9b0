#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/bytes.h"

namespace ramify::tree::net {

// A sender may begin a message while less than this is unsettled. One message may overdraw it.
inline constexpr std::size_t window_size = std::size_t{512} * 1024;

// Counting each message's upkeep bounds a queue of tiny ones too.
inline std::size_t cost_of(std::size_t message_size) { return message_size + 128; }

// A message that occupies its sender's window until the last copy of it is gone. A relay queues
// copies on its other links, so back-pressure reaches the source with no further bookkeeping.
struct CreditedMessage {
  Bytes bytes;
  std::shared_ptr<void> credit;
};

// Counts the parcels that have come from one source and still exist.
class CreditWindow {
 public:
  // `settled` runs, from a destructor, whenever a parcel is gone. It must only take note.
  explicit CreditWindow(std::function<void(std::size_t cost)> on_release);

  CreditedMessage charge(Bytes bytes);
  bool has_room() const { return state_->in_use < window_size; }

 private:
  struct State {
    std::size_t in_use = 0;
    std::function<void(std::size_t)> on_release;
  };
  class Credit;

  std::shared_ptr<State> state_;  // Parcels may outlive their window.
};

}  // namespace ramify::tree::net
