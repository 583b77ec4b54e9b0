#pragma once

#include <map>
#include <set>

#include "base/ids.h"
#include "base/os/signals.h"
#include "launcher/stacks/merger.h"

namespace ramify::agent {

// Runs a tracer for each of a host's ranks, a few at a time. One that takes too long is killed, and
// not waited for.
class TracerPool {
 public:
  using OnStack = std::function<void(Rank, const proto::Stack&)>;

  TracerPool(EventLoop& loop, os::Signals& signals, const proto::InspectQuery& query,
             std::map<Rank, proto::RankProcess> ranks, OnStack on_stack, Callback on_done);
  TracerPool(const TracerPool&) = delete;
  TracerPool& operator=(const TracerPool&) = delete;
  ~TracerPool();

  std::set<pid_t> pids() const;

 private:
  struct Running {
    Fd output;
    Timer timeout;
  };

  void start_next();
  Status start(Rank rank, const proto::RankProcess& process);
  void finish(Rank rank, const Result<proto::ThreadStacks>& threads);
  void abandon(pid_t tracer);

  EventLoop& loop_;
  os::Signals& signals_;
  const proto::InspectQuery& query_;
  std::map<Rank, proto::RankProcess> waiting_;
  OnStack on_stack_;
  Callback on_done_;
  std::map<pid_t, Running> running_;
  Timer next_start_;
  TimePoint start_time_ = Clock::now();
};

}  // namespace ramify::agent
