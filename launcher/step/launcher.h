#pragma once

#include "base/event_loop.h"
#include "base/step_result.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/placement.h"
#include "launcher/spec/step_spec.h"

namespace ramify::step {

// Whoever has lent a step its hosts.
class AllocationHandle {
 public:
  struct Events {
    std::function<void(StepResult)> revoked;
    std::function<void(int signal)> signalled;  // For the ranks.
  };

  virtual ~AllocationHandle() = default;

  // The step runs on it, so that the lender can be heard meanwhile.
  virtual EventLoop& loop() = 0;
  virtual void listen(Events events) = 0;
  virtual void on_step_ended(const StepResult& result) = 0;
};

// Runs a step as the root of its tree, and returns its status.
int launch(const spec::StepSpec& request, const spec::Placement& placement,
           const spec::InvocationContext& caller, AllocationHandle* allocation = nullptr);

}  // namespace ramify::step
