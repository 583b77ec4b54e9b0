#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/spec/invocation_context.h"
#include "launcher/spec/messages.pb.h"

// What a site's Slurm does to the environment of a task, and how the same is done to a rank's.
// A change is NAME=VALUE, which sets a variable, or NAME alone, which unsets it.
namespace ramify::spec {

using EnvironmentChanges = std::vector<std::string>;

// The same names, each with a digest of its value. This is enough for a node to tell what changed.
std::vector<std::string> digest_values(Environment environment);

// What Slurm, its plug-ins and the site's prolog have made of the variables that srun exported.
// Those that only describe Ramify's own use of the task are left out.
EnvironmentChanges changes_in_task(Environment exported_digests, Environment task_environment);

// `tasks` are those of one node, by local id. A variable that the launcher has given another value
// than srun exported, as with 'mpirun -x', keeps that value.
void apply_task_changes(proto::LaunchPlan& plan, Environment exported_digests,
                        std::span<const EnvironmentChanges> tasks);

// What one rank has on top of the plan's environment. `own` are the variables that Ramify gives it.
// If they narrow one of Slurm's lists of the step's GPUs, the other lists are narrowed alike.
EnvironmentChanges changes_for_rank(const proto::LaunchPlan& plan, std::size_t local_rank,
                                    Environment own);

}  // namespace ramify::spec
