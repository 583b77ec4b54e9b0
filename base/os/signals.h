#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <span>
#include <unordered_map>

#include "base/event_loop.h"

namespace ramify::os {

// A batch system signals every process of a job, and means these only for the user's. One that is
// blocked and waited for still arrives.
void ignore_stray_signals();

// Turns this process's signals, and the ends of its children, into events of the loop. It must be
// made before any thread, so that all of them block those signals.
class Signals {
 public:
  Signals(EventLoop& loop, std::span<const int> wanted, std::function<void(int)> on_signal);

  using Exited = std::function<void(int wait_status, const rusage&)>;
  void on_exit(pid_t child, Exited exited);
  // For the children that a subreaper did not start.
  using OrphanExited = std::function<void(pid_t group, const rusage&)>;
  void on_orphan_exit(OrphanExited exited) { orphan_exited_ = std::move(exited); }
  void forget(pid_t child) { children_.erase(child); }

  // The terminal signals its whole foreground group.
  bool last_was_from_terminal() const { return last_was_from_terminal_; }

  // A shell goes on with its loop after Ctrl-C unless the command died of it. Returns only if the
  // terminal has sent none.
  void die_if_interrupted() const;

 private:
  void read_signals();
  void reap();

  FdWatcher watch_;
  std::function<void(int)> on_signal_;
  std::unordered_map<pid_t, Exited> children_;
  OrphanExited orphan_exited_;
  bool interrupted_by_terminal_ = false;
  bool last_was_from_terminal_ = false;
};

}  // namespace ramify::os
