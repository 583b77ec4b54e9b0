#pragma once

#include <optional>

#include "base/os/signals.h"
#include "base/step_result.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd {

// Runs one command in our place: with our streams, our terminal and the signals that are meant for
// us. We stay only to tidy up after it.
class ForegroundCommand {
 public:
  ForegroundCommand(EventLoop& loop, spec::InvocationContext context);

  // Runs the loop until the command has ended. A message continues "its command ".
  StepResult run(std::span<const std::string> command);
  // SIGTERM, and SIGKILL after a grace period.
  void end();

 private:
  EventLoop& loop_;
  spec::InvocationContext context_;
  os::Signals signals_;
  Timer grace_;
  std::optional<pid_t> pid_;
};

}  // namespace ramify::cmd
