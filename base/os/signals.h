#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <span>
#include <unordered_map>

#include "base/event_loop.h"

namespace ramify::os {

// Ignores SIGUSR1 and its like, which a batch system sends to every process of a job but means only
// for the user's. A signal that is blocked and waited for still arrives.
void ignore_stray_signals();

// Delivers this process's signals, and its children's exits, as callbacks on the event loop. Create
// it before any thread, so that every thread blocks those signals.
class Signals {
 public:
  Signals(EventLoop& loop, std::span<const int> wanted, std::function<void(int)> on_signal);

  using Exited = std::function<void(int wait_status, const rusage&)>;
  // Replaces any earlier callback for that child.
  void on_exit(pid_t child, Exited exited) { children_[child] = std::move(exited); }
  // Reports the exits of orphans that this process has inherited as a subreaper.
  using OrphanExited = std::function<void(pid_t group, const rusage&)>;
  void on_orphan_exit(OrphanExited exited) { orphan_exited_ = std::move(exited); }
  void forget(pid_t child) { children_.erase(child); }

  // A signal from the terminal has also reached the rest of the foreground process group.
  bool last_was_from_terminal() const { return last_was_from_terminal_; }

  // Dies of SIGINT if the terminal has sent one. A shell goes on with its loop after Ctrl-C unless
  // the command died of it.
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
