#pragma once

#include <memory>

#include "base/event_loop.h"

namespace ramify::os {

// Makes blocking calls on a thread of its own, one at a time.
//
// The launcher's standard streams need this. They may be regular files, which cannot be polled, and
// they are shared with the caller's shell, which would suffer if they were made non-blocking.
class WorkerThread {
 public:
  // Runs on the thread, and returns what to run on the loop. It must own all that it touches, since
  // a call that is still blocked when the WorkerThread is destroyed is abandoned.
  using Work = std::function<Callback()>;

  explicit WorkerThread(EventLoop& loop);
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;
  ~WorkerThread();

  void run(Work work);

 private:
  struct Shared;
  static void serve(const std::shared_ptr<Shared>& shared);

  std::shared_ptr<Shared> shared_;
  bool started_ = false;
};

}  // namespace ramify::os
