#pragma once

#include <deque>
#include <map>
#include <set>

#include "base/ids.h"
#include "base/os/signals.h"
#include "launcher/stacks/merger.h"

namespace ramify::agent {

inline constexpr std::chrono::seconds host_trace_timeout{30};

// Runs a tracer for each of a host's ranks, a few at a time. One that takes too long is killed, and
// not waited for.
class TracerPool {
 public:
  struct Target {
    Rank rank;
    pid_t pid;
  };
  struct Events {
    std::function<void(Rank, const proto::Stack&)> on_stack;
    Callback on_done;
  };

  TracerPool(EventLoop& loop, os::Signals& signals, proto::InspectQuery query,
             std::deque<Target> targets, Events events);
  TracerPool(const TracerPool&) = delete;
  TracerPool& operator=(const TracerPool&) = delete;
  ~TracerPool();

  std::set<pid_t> pids() const;

 private:
  struct Running {
    Rank rank;
    Fd output;
    Timer timeout;
  };

  void start_next();
  Status start(const Target& target);
  void on_exit(pid_t tracer, int wait_status);
  void abandon(pid_t tracer);
  void on_timeout();

  EventLoop& loop_;
  os::Signals& signals_;
  proto::InspectQuery query_;
  std::deque<Target> waiting_;
  Events events_;
  std::map<pid_t, Running> running_;
  Timer next_start_;
  Timer timeout_;
};

}  // namespace ramify::agent
