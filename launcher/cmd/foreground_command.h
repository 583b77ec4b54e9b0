#pragma once

#include <optional>

#include "base/os/signals.h"
#include "base/step_result.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd {

// Runs the user's command for salloc, 'ramify alloc' or 'ramify up'. The command gets this
// process's streams and terminal, and the signals that this process receives.
class ForegroundCommand {
 public:
  ForegroundCommand(EventLoop& loop, spec::InvocationContext context);

  // Runs the loop until the command has ended. If it cannot start, this prints why.
  StepResult run(std::span<const std::string> command);
  // Sends SIGTERM to the command and its descendants, and SIGKILL after a grace period.
  void end();

 private:
  EventLoop& loop_;
  spec::InvocationContext context_;
  os::Signals signals_;
  Timer grace_;
  std::optional<pid_t> pid_;
};

}  // namespace ramify::cmd
