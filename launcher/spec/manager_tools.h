#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/spec/invocation_context.h"
#include "launcher/spec/placement.h"

// How Ramify gets onto the nodes of a job of PBS, LSF or Grid Engine.

namespace ramify::spec {

struct ShellChoice {
  RemoteShell shell;
  std::vector<std::string> addresses;  // The hosts, spelled as that shell needs them.
  std::string warning;                 // Why it is ssh, although the caller is in a job.
};

// Adds the words of `text`, which may have a shell's quotes, to RAMIFY_SSH_ARGS.
Status add_ssh_arguments(std::vector<std::string>& environment, std::string_view text);

// The user's RAMIFY_SSH, or else the manager's tool if it can reach all these hosts, or else ssh.
// Any but a manager's tool gets RAMIFY_SSH_ARGS.
ShellChoice choose_remote_shell(std::span<const std::string> addresses,
                                const InvocationContext& context);

// Chooses the allocation's remote shell, and notes which of its nodes are this machine.
void resolve_remote_shell(Allocation& allocation, const Placement& placement,
                          const InvocationContext& context);

// The node file that PBS wrote, even if the job has pointed PBS_NODEFILE at a list of its own.
std::string pbs_node_file(Environment environment);

}  // namespace ramify::spec
