#pragma once

#include <csignal>
#include <functional>
#include <utility>
#include <vector>

#include "test/sim/queue/world.h"

namespace ramify::sim::queue {

// A script, or the agent of a step.
class Process {
 public:
  explicit Process(World& world) : world_(world) {}

  void on_exit(std::function<void(int status)> handler) { handlers_.push_back(std::move(handler)); }
  void exit(int status) {
    if (!std::exchange(is_running_, false)) return;
    for (const auto& handler : handlers_) handler(status);
  }
  // Neither of these calls a handler before it returns. Some processes ignore SIGTERM.
  void terminate() {
    was_signalled_ = true;
    if (!world_.random.one_in(4)) die(SIGTERM, world_.between(0ms, 500ms));
  }
  void kill() {
    was_signalled_ = true;
    die(SIGKILL, 0ms);
  }

  bool is_running() const { return is_running_; }
  bool was_signalled() const { return was_signalled_; }

 private:
  void die(int signal, Duration delay) {
    world_.events.after(delay, [this, signal] { exit(128 + signal); });
  }

  World& world_;
  std::vector<std::function<void(int)>> handlers_;
  bool is_running_ = true;
  bool was_signalled_ = false;
};

}  // namespace ramify::sim::queue
