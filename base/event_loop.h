#pragma once

// A single-threaded event loop with timers and descriptor watchers, which hides Asio. Destroying a
// Timer or an FdWatcher cancels its callbacks, even those already due, and is safe inside them.

#include <functional>
#include <memory>

#include "base/duration.h"
#include "base/fd.h"

namespace ramify {

using Callback = std::function<void()>;

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Runs until a callback calls stop(). The loop may then be run again.
  void run();
  void stop();
  // Runs `task` after the callbacks that are due now. Only this method is thread-safe.
  void post(Callback task);

 private:
  friend class Timer;
  friend class FdWatcher;
  struct State;
  std::unique_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(Timer&&) = default;

  // Each of these replaces whatever was scheduled before.
  void at(TimePoint time, Callback task);
  void after(Duration delay, Callback task) { at(Clock::now() + delay, std::move(task)); }
  void soon(Callback task);
  // Like after(), but time during which this process is stopped (SIGSTOP) is mostly not counted.
  void after_running(Duration delay, Callback task);

  void cancel();
  bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Owns a descriptor, makes it non-blocking, and calls back once when it is ready.
class FdWatcher {
 public:
  FdWatcher(EventLoop& loop, Fd fd);
  FdWatcher(FdWatcher&&) = default;

  void when_readable(Callback task);
  void when_writable(Callback task);

  int fd() const;
  Fd release();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ramify
