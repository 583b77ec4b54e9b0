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
// The same, for a process that may serve another step. If `may_last` agrees once the parent has
// hung up, this destroys all of the step's state and returns. Otherwise the process exits.
void serve_step(tree::net::Duplex bootstrap_pipe, const tree::net::BootstrapRequest& bootstrap,
                StepSandbox& sandbox, ResourceResolver resolve, std::function<bool()> may_last);

}  // namespace ramify::agent
