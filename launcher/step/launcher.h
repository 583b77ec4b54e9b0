#pragma once

#include <functional>

#include "base/event_loop.h"
#include "base/step_result.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/placement.h"
#include "launcher/step/spawn_slots.h"

namespace ramify::step {

// A running step's connection to the controller that granted its hosts.
class AllocationHandle {
 public:
  struct Events {
    std::function<void(StepResult)> revoked;
    std::function<void(int signal)> signalled;  // For the ranks.
  };

  virtual ~AllocationHandle() = default;

  // The step runs on this loop, so that the controller can be heard meanwhile.
  virtual EventLoop& loop() = 0;
  virtual void listen(Events events) = 0;
  // Asks that the step hold this many CPUs in all, for spawned ranks. `done` gets what the step
  // then holds on those nodes, which may be less. A node that the answer lacks has no limit.
  virtual void grow_step(const CpuCounts& wanted, std::function<void(HeldResources)> done) = 0;
  // The step is about to start this attempt, which counts from 0.
  virtual void on_restart(std::uint32_t /*attempt*/, const StepResult& /*cause*/) {}
  virtual void on_step_ended(const StepResult& result) = 0;
};

// Runs a step with this process as the root of its tree, and returns the exit status.
int launch(const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           AllocationHandle* handle = nullptr);

}  // namespace ramify::step
