#pragma once

// What every part of a simulated cluster shares: the clock, the random numbers and the trace.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "test/sim/event_queue.h"

namespace ramify::sim::queue {

using Task = EventQueue::Task;

// Seeds that never reach a situation prove nothing about it, so each of these is counted.
inline constexpr auto situations = std::to_array<std::string_view>({
    "partitions of a node",
    "partitions of several hosts",
    "partitions of the controller",
    "one-way partitions",
    "partitions longer than SlurmdTimeout",
    "connections reset",
    "messages lost",
    "controller crashes",
    "crashes between a save and its sends",
    "controller stops",
    "failed saves",
    "daemons killed",
    "daemons terminated",
    "probes refused",
    "reboots",
    "nodes that never return",
    "requests sent again",
    "starts sent again",
    "runs",
    "runs without an offer",
    "runs on several nodes",
    "runs under a throttle",
    "runs with a dependency",
    "runs after a lost node",
    "runs after a user's requeue",
    "requeues of ended jobs",
    "cancels",
    "holds",
    "updates",
    "signals",
    "steps of scripts",
    "steps of allocations",
    "steps grown",
    "endings: completed",
    "endings: completed without a lost node",
    "endings: failed",
    "endings: cancelled",
    "endings: ruled out by a dependency",
    "endings: time limit",
    "endings: lost node",
    "endings: lost client",
    "endings: uncertain",
    "endings: certain after a node's return",
});
using Counts = std::array<std::uint64_t, situations.size()>;

// One of `situations`. Any other name fails to compile.
struct Situation {
  consteval Situation(const char* name) {
    while (situations.at(index) != name) ++index;
  }
  std::size_t index = 0;
};

// The nodes are hosts 1 and up, and are named n1 and up.
using Host = std::size_t;
inline constexpr Host max_nodes = 4;
inline constexpr Host controller_host = 0;
inline constexpr Host login_host = max_nodes + 1;

inline Host host_of(const std::string& node) { return static_cast<Host>(node.at(1) - '0'); }
inline std::string name_of(Host host) {
  if (host == controller_host) return "controller";
  return host == login_host ? "login" : fmt::format("n{}", host);
}

class World {
 public:
  World(std::uint64_t seed, Counts& counts, bool traced)
      : random(seed), is_traced(traced), counts_(counts) {}

  Nanos now() const { return events.now(); }
  void count(Situation situation) { ++counts_[situation.index]; }
  Duration between(Duration min, Duration max) {
    return Duration(random.between(min.count(), max.count()));
  }
  // Each seed leaves out about half of the kinds of fault or request, and so has more of the rest.
  template <class Kind, std::size_t Size>
  Kind choose(const std::array<Kind, Size>& kinds, std::uint64_t enabled) {
    auto index = random.between<std::size_t>(0, Size - 1);
    for (std::size_t tries = 0; tries < Size && (enabled >> index & 1U) == 0; ++tries)
      index = random.between<std::size_t>(0, Size - 1);
    return kinds.at(index);
  }
  Duration latency() { return between(0ms, max_latency); }

  template <class... Args>
  void trace(Host host, fmt::format_string<Args...> format, Args&&... args) const {
    if (is_traced) print(host, fmt::format(format, std::forward<Args>(args)...));
  }

  // The object lasts as long as the world does, so an event may still refer to one that has exited.
  template <class Object, class... Args>
  Object& make(Args&&... args) {
    const auto object = std::make_shared<Object>(std::forward<Args>(args)...);
    objects_.push_back(object);
    return *object;
  }

  EventQueue events;
  Random random;
  const bool is_traced;

  const Host node_count = random.between<Host>(2, max_nodes);
  const Host doomed_node = random.one_in(6) ? node_count : 0;  // It may never return. 0 for none.
  const std::uint32_t cpus_per_node = random.between(2U, 4U);
  const std::chrono::seconds slurmd_timeout{random.between(10, 25)};
  const std::uint32_t max_batch_requeue = random.between(1U, 3U);
  const Duration max_latency = random.one_in(4) ? 300ms : 3ms;
  const bool has_short_jobs = random.one_in(4);  // Its arrays are longer, too.

 private:
  void print(Host host, const std::string& text) const {
    fmt::print("{:8.3f} {:10} {}\n", now() / 1.0s, name_of(host), text);
  }

  Counts& counts_;
  std::vector<std::shared_ptr<void>> objects_;
};

// Holds at most one task. Setting another cancels the first.
class Timer {
 public:
  explicit Timer(World& world) : events_(world.events) {}

  void after(Nanos delay, Task task) {
    task_ = std::move(task);
    events_.after(delay, [this, number = ++number_] {
      if (number == number_ && task_) std::exchange(task_, nullptr)();
    });
  }
  void cancel() { task_ = nullptr; }
  bool is_set() const { return task_ != nullptr; }

 private:
  EventQueue& events_;
  Task task_;
  std::uint64_t number_ = 0;
};

// The periods in which a daemon or a command had no connection that worked at both ends.
class Silences {
 public:
  void begin(Nanos time) {
    if (!is_silent()) periods_.push_back({time, Nanos::max()});
    periods_.back().begin = std::min(periods_.back().begin, time);
  }
  void end(Nanos time) {
    if (is_silent()) periods_.back().end = time;
  }
  bool is_silent() const { return !periods_.empty() && periods_.back().end == Nanos::max(); }

  // Whether one that was not over at `from` had lasted for `length` by `until`.
  bool reached(Nanos length, Nanos from, Nanos until) const {
    return std::ranges::any_of(periods_, [&](const Period& period) {
      return period.end >= from && std::min(period.end, until) - period.begin >= length;
    });
  }

 private:
  struct Period {
    Nanos begin, end;
  };
  std::vector<Period> periods_;
};

}  // namespace ramify::sim::queue
