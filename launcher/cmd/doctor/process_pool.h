#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "base/os/signals.h"
#include "launcher/cmd/doctor/command_builder.h"
#include "launcher/cmd/doctor/result_parser.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::doctor {

// Runs commands in parallel, captures their output, and kills those that run past their timeouts.
// It shows progress on standard error: one changing line on a terminal, or else one per activity.
class ProcessPool {
 public:
  struct Task {
    Command command;                    // It may write events to extra_descriptor.
    std::optional<std::string> input;   // A file.
    std::function<Duration()> timeout;  // It is asked again while the command runs.
    std::function<void(const CapturedRun&)> on_end;
    HostNames hosts;  // The progress line names them if the command is slow.
  };

  explicit ProcessPool(const spec::InvocationContext& caller);

  // Only a terminal gets `detail`. Throws an Interruption after a signal such as SIGINT.
  void run(std::span<const Task> tasks, const std::string& activity, std::string_view detail = "");
  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  struct Child {
    const Task& task;
    FdWatcher output;
    Fd events;
    TimePoint started;
    CapturedRun captured;
    std::optional<TimePoint> terminated_at;
  };

  void start(const Task& task);
  static void read_output(Child& child);
  void on_exit(pid_t pid, int wait_status);
  void kill_overdue();
  void show_progress(std::string line);

  const spec::InvocationContext& caller_;
  EventLoop loop_;
  os::Signals signals_;
  std::map<pid_t, Child> children_;
  std::optional<int> interrupted_by_;
  std::string last_activity_;
  std::string progress_line_;
};

}  // namespace ramify::cmd::doctor
