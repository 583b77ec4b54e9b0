#pragma once

#include "launcher/agent/host_plan.h"
#include "launcher/agent/step_sandbox.h"
#include "tree/net/bootstrap.h"
#include "tree/net/link.h"

namespace ramify::agent {

// A node daemon or a Slurm proxy says what the step's allocation amounts to on this host. The path
// is the step's directory.
using ResourceResolver =
    std::function<LocalResources(const proto::ResourceSet&, const std::filesystem::path&)>;

// The agent is a step's process on each host. It joins the tree, starts this host's children and
// ranks, and serves them until the parent hangs up.
[[noreturn]] void run_agent(tree::net::Duplex bootstrap_pipe,
                            const tree::net::BootstrapRequest& bootstrap, StepSandbox& sandbox,
                            ResourceResolver resolve);

}  // namespace ramify::agent
