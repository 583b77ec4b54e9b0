#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "base/os/signals.h"
#include "launcher/cmd/doctor/command_builder.h"
#include "launcher/cmd/doctor/result_parser.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::doctor {

// Runs commands side by side, keeps what they print, and ends those that take too long.
class ProcessPool {
 public:
  struct Task {
    Command command;                   // It may write events to extra_descriptor.
    std::optional<std::string> input;  // A file.
    std::function<Duration()> allowed;
    std::function<void(const CapturedRun&)> ended;
  };

  explicit ProcessPool(const spec::InvocationContext& caller);
  ~ProcessPool();

  // Calls `waiting` ten times a second. Throws an Interruption if the user wants no more.
  void run(std::span<const Task> tasks, const Callback& waiting = {});
  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  struct Child;

  void start(const Task& task);
  void watch_output(Child& child);
  void finish(pid_t pid, int wait_status);
  void kill_overdue();

  const spec::InvocationContext& caller_;
  EventLoop loop_;
  os::Signals signals_;
  std::map<pid_t, std::unique_ptr<Child>> children_;
  std::optional<int> interrupted_by_;
};

}  // namespace ramify::cmd::doctor
