#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/event_loop.h"
#include "base/ids.h"
#include "launcher/agent/get_thread.h"
#include "launcher/agent/io_ring.h"

namespace ramify::agent {

// The sockets of a host's PMI-1 and PMI-2 clients. They share an epoll set of their own, so a
// request costs only its read and its write, and one wake-up serves every rank that has asked
// meanwhile.
//
// Reading a request wakes the rank that waits for the reply, and a woken rank takes a busy CPU from
// the agent. So when several ranks have asked, their requests are only peeked at. One call to an
// io_uring then sends all the replies and removes the requests, which halves the context switches.
class PmiSockets {
 public:
  // A socket whose input has ended is closed afterwards.
  using OnInput = std::function<void(Rank, const ReadResult&)>;

  PmiSockets(EventLoop& loop, OnInput on_input);
  ~PmiSockets();

  void open(Rank rank, Fd socket);
  void close(Rank rank);
  bool is_open(Rank rank) const { return sockets_.contains(rank); }
  // Passes on all that the rank has sent. If a thread was serving the socket, it is shut down.
  void drain(Rank rank);

  // These do nothing if the socket is closed.
  void send(Rank rank, std::string_view reply);
  // The descriptor goes with the next reply, if the socket is one that can carry it.
  void attach(Rank rank, int descriptor);
  // Leaves the rank's next gets to a thread, if the host has a CPU for another.
  void lend(Rank rank, const pmi::wire::Server& server);

 private:
  struct Socket {
    Fd fd;
    std::string unsent;
    int attached = -1;
    std::size_t peeked = 0;  // While it is not 0, replies wait in `unsent`.
    std::optional<GetThread> thread;
  };

  void poll();
  bool uses_ring(int ready);
  void on_ready(Rank rank, bool peeks);
  bool read(Rank rank, bool peeks = false);
  void finish_peeked();
  void take_back(Rank rank);
  void end_thread(Socket& socket);
  void watch(int operation, Rank rank, int fd, std::uint32_t events) const;

  OnInput on_input_;
  FdWatcher epoll_;
  std::map<Rank, Socket> sockets_;
  std::vector<Rank> peeked_;
  std::size_t crowded_rounds_ = 0;
  std::optional<IoRing> ring_;
  std::size_t threads_ = 0;
  std::size_t max_threads_ = 0;
};

}  // namespace ramify::agent
