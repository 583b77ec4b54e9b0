#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/spec/invocation_context.h"
#include "launcher/spec/placement.h"

// How Ramify gets onto the nodes of a job of PBS, LSF or Grid Engine.

namespace ramify::spec {

struct ShellChoice {
  RemoteShell shell;
  std::vector<std::string> addresses;  // The hosts that were asked about, as it must be given them.
  std::string warning;                 // Why it is ssh, although the caller is in a job.
};

// The user's RAMIFY_SSH, or else the manager's tool if it can reach all these hosts, or else ssh.
ShellChoice choose_remote_shell(std::span<const std::string> addresses,
                                const InvocationContext& caller);

// Gives the request its remote shell, and notes whether a manager has set each node's GPUs.
void resolve_remote_shell(StepSpec& request, const Placement& placement,
                          const InvocationContext& caller);

// The node file that PBS wrote, even if the job has pointed PBS_NODEFILE at a list of its own.
std::string pbs_node_file(std::span<const std::string> environment);

}  // namespace ramify::spec
