#pragma once

#include <unistd.h>

#include <array>
#include <deque>
#include <map>
#include <optional>

#include "base/os/pty.h"
#include "launcher/agent/rank_output.h"

namespace ramify::agent {

// Connects the standard streams of this host's ranks to the tree.
class RankIo {
 public:
  RankIo(EventLoop& loop, const HostPlan& plan, const Reporter& reporter);

  // Opens the terminal, if a rank of this host is to have one.
  Status prepare();
  // Returns the rank's ends of its standard input, output and error.
  std::array<Fd, 3> open_streams(Rank rank);
  // A block keeps its credit until the slowest reader has taken it. An empty one is the end.
  void on_input(const tree::net::CreditedMessage& block);
  void close_input(Rank rank);
  void resize_terminal(const proto::WindowSize& size);

  RankOutput& stream(int fd) { return fd == STDOUT_FILENO ? output_ : errors_; }

 private:
  struct Reader {
    std::optional<FdWatcher> pipe;  // Unset before the rank starts, and once it is closed.
    std::deque<tree::net::CreditedMessage> blocks;
    std::size_t written_of_front = 0;
  };

  std::array<Fd, 3> attach_terminal(Rank rank);
  Pipe open_output();
  void start_input(Rank rank, Fd writer);
  void write_input(Rank rank);

  EventLoop& loop_;
  const HostPlan& plan_;
  const Reporter& reporter_;
  bool unbuffers_;
  proto::WindowSize window_size_;
  os::Pty terminal_;
  std::map<Rank, Reader> readers_;
  RankOutput output_;
  RankOutput errors_;
};

}  // namespace ramify::agent
