#pragma once

#include "launcher/client/state_directory.h"
#include "launcher/spec/invocation_context.h"
#include "sched/inventory.h"

namespace ramify::controller {

// The arguments of a controller, the daemon that owns a cluster's queue.
struct ControllerConfig {
  client::StateDirectory directory;
  proto::ClusterConfig cluster_config;
  sched::Inventory inventory;
  spec::InvocationContext caller;
  bool ends_with_parent = false;
  bool shutdown_only = false;  // It is started only to take the cluster down, and starts no job.
};

// Returns once the controller accepts requests. SIGTERM ends it, and its jobs run on.
Status start_controller(const ControllerConfig& config);

}  // namespace ramify::controller
