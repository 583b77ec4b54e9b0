#pragma once

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "base/duration.h"
#include "test/sim/scenario.h"

namespace ramify::sim {

// Thrown when a run breaks one of the product's guarantees.
struct Violation : std::runtime_error {
  using runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw Violation(fmt::format(format, std::forward<Args>(args)...));
}

// The simulated clock, and all that is to happen. Events that are due together keep their order.
class EventQueue {
 public:
  using Task = std::function<void()>;

  Nanos now() const { return now_; }
  TimePoint time() const { return TimePoint(now_); }
  std::uint64_t events() const { return events_; }

  void at(Nanos when, Task task) {
    heap_.push_back({std::max(when, now_), scheduled_++, std::move(task)});
    std::ranges::push_heap(heap_, is_later);
  }
  void after(Nanos delay, Task task) { at(now_ + delay, std::move(task)); }

  // Returns whether anything was left to happen.
  bool step() {
    if (heap_.empty()) return false;
    std::ranges::pop_heap(heap_, is_later);
    const Event event = std::move(heap_.back());
    heap_.pop_back();
    now_ = event.due;
    ++events_;
    event.task();
    return true;
  }

  void run_for(Nanos time) {
    const Nanos end = now_ + time;
    while (!heap_.empty() && heap_.front().due <= end) step();
    now_ = end;
  }

 private:
  struct Event {
    Nanos due;
    std::uint64_t number;
    Task task;
  };
  static constexpr auto is_later = [](const Event& a, const Event& b) {
    return std::tie(a.due, a.number) > std::tie(b.due, b.number);
  };

  Nanos now_{};
  std::uint64_t scheduled_ = 0;
  std::uint64_t events_ = 0;
  std::vector<Event> heap_;
};

}  // namespace ramify::sim
