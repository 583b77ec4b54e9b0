#pragma once

#include <functional>
#include <string>

#include "base/step_result.h"
#include "launcher/step/inspect_server.h"

namespace ramify::step {

// Enforces --hang-timeout for one attempt of a step. Destroying it stops it.
class HangWatch {
 public:
  struct Actions {
    std::function<void(StepResult)> fail;
    std::function<void(const std::string& message)> print;
    // Whether output waits for its reader, which blocks the ranks through no fault of theirs.
    std::function<bool()> reader_is_behind;
  };

  // The tree must be complete.
  HangWatch(EventLoop& /*loop*/, InspectServer& /*inspection*/, const Worlds& /*worlds*/,
            Duration /*timeout*/, const Actions& /*actions*/) {}

  // Some rank has printed, or the step has been resumed after a stop.
  void on_progress() {}
};

}  // namespace ramify::step
