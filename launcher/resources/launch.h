#pragma once

// Starts a step in an allocation: finds the way onto its hosts, and runs the launcher.

#include "launcher/resources/provider.h"
#include "launcher/spec/placement.h"

namespace ramify::resources {

using spec::Allocation;
using spec::JobSpec;
using spec::Placement;

// Returns the step's exit status.
Result<int> launch(HeldAllocation& held, const JobSpec& job_spec, const Placement& placement,
                   const InvocationContext& context);
// The first half of that. It returns the allocation with the way onto its hosts.
Result<Allocation> prepare_launch(HeldAllocation& held, const JobSpec& job_spec,
                                  const Placement& placement, const InvocationContext& context);

// Runs "ramify WORD" as a step of one rank on each host, and returns each one's line of output.
Result<std::vector<std::string>> query_hosts(HeldAllocation& held, std::vector<Node> hosts,
                                             const std::string& word,
                                             const InvocationContext& context);
// Such a rank gives its answer with this.
int print_host_reply(std::string_view line);

}  // namespace ramify::resources
