#pragma once

#include "launcher/agent/step_sandbox.h"
#include "tree/net/bootstrap.h"
#include "tree/net/link.h"

namespace ramify::proto {
class LaunchPlan;
}

namespace ramify::agent {

// Lets a node daemon or a Slurm proxy change the plan, for this host's ranks alone.
using PlanEditor = std::function<void(proto::LaunchPlan&, const StepSandbox&)>;

// The agent is a step's process on each host. It joins the tree, starts this host's children and
// ranks, and serves them until the parent hangs up.
[[noreturn]] void run_agent(tree::net::Duplex bootstrap_pipe,
                            const tree::net::BootstrapRequest& bootstrap, StepSandbox& sandbox,
                            PlanEditor edit_plan);

}  // namespace ramify::agent
