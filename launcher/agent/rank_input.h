#pragma once

#include <deque>
#include <optional>

#include "base/event_loop.h"
#include "tree/net/credit.h"

namespace ramify::agent {

// Writes the step's standard input to this host's readers. A block keeps its credit until the
// slowest of them has taken it.
class RankInput {
 public:
  // If nobody else reads the input, it is left unread once these readers have gone.
  RankInput(EventLoop& loop, std::size_t readers, bool others_read);

  // Input that came before is not lost.
  void connect(std::size_t reader, Fd pipe);
  void disconnect(std::size_t reader);
  // An empty block is the end.
  void on_input(const tree::net::CreditedMessage& block);

 private:
  struct Reader {
    std::optional<FdWatcher> pipe;
    std::deque<tree::net::CreditedMessage> blocks;
    std::size_t written_of_front = 0;
    bool gone = false;
  };

  void write(std::size_t reader);

  EventLoop& loop_;
  std::deque<Reader> readers_;
  bool others_read_;
};

}  // namespace ramify::agent
