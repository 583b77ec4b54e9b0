#include "base/os/worker_thread.h"

#include <sys/resource.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"

namespace ramify::os {

struct WorkerThread::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  EventLoop* loop = nullptr;  // Unset once the worker is gone.
  Work work;
};

WorkerThread::WorkerThread(EventLoop& loop) : shared_(std::make_shared<Shared>()) {
  shared_->loop = &loop;
}

WorkerThread::~WorkerThread() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->loop = nullptr;
  shared_->changed.notify_one();
}

void WorkerThread::run(Work work) {
  {
    const std::scoped_lock lock(shared_->mutex);
    shared_->work = std::move(work);
  }
  shared_->changed.notify_one();
  if (std::exchange(started_, true)) return;
  try {
    std::thread(serve, shared_).detach();
  } catch (const std::system_error& error) {
    // The error is the same whether there are too many threads, or no room for another's stack.
    rlimit memory{};
    getrlimit(RLIMIT_AS, &memory);
    throw std::runtime_error(
        fmt::format("the launcher cannot start a thread: {}. Raise {}'ulimit -u'", error.what(),
                    memory.rlim_cur == RLIM_INFINITY ? "" : "'ulimit -v', or else "));
  }
}

void WorkerThread::serve(const std::shared_ptr<Shared>& shared) {
  std::unique_lock lock(shared->mutex);
  for (;;) {
    shared->changed.wait(lock, [&] { return shared->work || !shared->loop; });
    if (!shared->loop) return;
    const Work work = std::exchange(shared->work, nullptr);
    lock.unlock();
    Callback completion = work();
    lock.lock();
    if (shared->loop) shared->loop->post(std::move(completion));
  }
}

}  // namespace ramify::os
