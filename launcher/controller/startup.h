#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "launcher/controller/setup.h"
#include "launcher/spec/invocation_context.h"

// Starts the process of a controller, the daemon that owns a cluster's queue. SIGTERM ends it, and
// its jobs run on.
namespace ramify::controller {

enum class ControllerMode {
  background,
  foreground,     // It is the caller's own process, and logs to standard error.
  with_parent,    // It takes the cluster down when the caller exits.
  shutdown_only,  // It is started only to take the cluster down, and starts no job.
};

struct ControllerConfig {
  client::StateDirectory directory;
  Setup setup;
  spec::InvocationContext caller;
  ControllerMode mode = ControllerMode::background;
  pid_t predecessor = 0;  // An older Ramify's controller, which this one stops and replaces.
};

// Returns once the controller accepts requests. In the foreground it returns only with an error.
Status start_controller(const ControllerConfig& config);

// 'ramify controller', as which a reload executes the new Ramify.
int run_reloaded_controller(Words arguments);

}  // namespace ramify::controller
