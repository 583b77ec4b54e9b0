#include "base/event_loop.h"

#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <cstdint>
#include <utility>

namespace ramify {

struct EventLoop::State {
  asio::io_context context{1};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(state_->context);
  state_->context.restart();
  state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }
void EventLoop::post(Callback task) { asio::post(state_->context, std::move(task)); }

struct Timer::State : std::enable_shared_from_this<State> {
  explicit State(asio::io_context& context) : timer(context) {}

  auto schedule(Callback next) {
    task = std::move(next);
    return [weak = weak_from_this(), mine = ++generation](auto... /*error*/) {
      const auto self = weak.lock();
      if (self && self->generation == mine && self->task) std::exchange(self->task, nullptr)();
    };
  }

  asio::steady_timer timer;
  Callback task;
  std::uint64_t generation = 0;
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.state_->context)) {}

void Timer::at(TimePoint time, Callback task) {
  state_->timer.expires_at(time);
  state_->timer.async_wait(state_->schedule(std::move(task)));
}

void Timer::soon(Callback task) {
  asio::post(state_->timer.get_executor(), state_->schedule(std::move(task)));
}

void Timer::after_running(Duration delay, Callback task) {
  const Duration slice = std::min(delay, Duration(250));
  after(slice, [this, rest = delay - slice, task = std::move(task)] {
    rest > Duration::zero() ? after_running(rest, task) : task();
  });
}

void Timer::cancel() { state_->task = nullptr; }
bool Timer::pending() const { return state_->task != nullptr; }

struct FdWatcher::State : std::enable_shared_from_this<State> {
  using Descriptor = asio::posix::stream_descriptor;

  State(asio::io_context& context, Fd fd) : descriptor(context, fd.release()) {
    descriptor.non_blocking(true);
  }

  void wait(Descriptor::wait_type readiness, Callback State::* slot, Callback task) {
    if (std::exchange(this->*slot, std::move(task))) return;
    descriptor.async_wait(readiness, [weak = weak_from_this(), slot](const asio::error_code&) {
      const auto self = weak.lock();
      if (self && self->descriptor.is_open()) std::exchange((*self).*slot, nullptr)();
    });
  }

  Descriptor descriptor;
  Callback on_readable;
  Callback on_writable;
};

FdWatcher::FdWatcher(EventLoop& loop, Fd fd)
    : state_(std::make_shared<State>(loop.state_->context, std::move(fd))) {}

void FdWatcher::when_readable(Callback task) {
  state_->wait(State::Descriptor::wait_read, &State::on_readable, std::move(task));
}

void FdWatcher::when_writable(Callback task) {
  state_->wait(State::Descriptor::wait_write, &State::on_writable, std::move(task));
}

int FdWatcher::fd() const { return state_->descriptor.native_handle(); }
Fd FdWatcher::release() { return Fd(state_->descriptor.release()); }

}  // namespace ramify
