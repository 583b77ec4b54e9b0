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

// Runs commands in parallel, captures their output, and kills those that run past their timeouts.
class ProcessPool {
 public:
  struct Task {
    Command command;                    // It may write events to extra_descriptor.
    std::optional<std::string> input;   // A file.
    std::function<Duration()> timeout;  // It is asked again while the command runs.
    std::function<void(const CapturedRun&)> on_end;
  };

  explicit ProcessPool(const spec::InvocationContext& caller);
  ~ProcessPool();

  // Calls `on_tick` ten times a second. Throws an Interruption after a signal such as SIGINT.
  void run(std::span<const Task> tasks, const Callback& on_tick = {});
  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  struct Child;

  void start(const Task& task);
  void watch_output(Child& child);
  void on_exit(pid_t pid, int wait_status);
  void kill_overdue();

  const spec::InvocationContext& caller_;
  EventLoop loop_;
  os::Signals signals_;
  std::map<pid_t, std::unique_ptr<Child>> children_;
  std::optional<int> interrupted_by_;
};

}  // namespace ramify::cmd::doctor
