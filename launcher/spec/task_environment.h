#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/spec/messages.pb.h"

// What a site's Slurm does to the environment of a task, and how the same is done to a rank's.
// A change is NAME=VALUE, which sets a variable, or NAME alone, which unsets it.
namespace ramify::spec {

using EnvironmentChanges = std::vector<std::string>;

// The same names, each with a digest of its value. This is enough for a node to tell what changed.
std::vector<std::string> digest_values(std::span<const std::string> environment);

// What Slurm, its plug-ins and the site's prolog have made of the variables that srun exported.
// Those that only describe Ramify's own use of the task are left out.
EnvironmentChanges changes_in_task(std::span<const std::string> exported_digests,
                                   std::span<const std::string> task_environment);

// `tasks` are those of one node, by local id. A variable that the launcher has given another value
// than srun exported, as with 'mpirun -x', keeps that value.
void apply_task_changes(proto::LaunchPlan& plan, std::span<const std::string> exported_digests,
                        std::span<const EnvironmentChanges> tasks);

// What one rank has on top of the plan's environment. `own` are the variables that Ramify gives it.
// If they narrow one of Slurm's lists of the step's GPUs, the other lists are narrowed alike.
EnvironmentChanges changes_for_rank(const proto::LaunchPlan& plan, std::size_t local_rank,
                                    std::span<const std::string> own);

}  // namespace ramify::spec
