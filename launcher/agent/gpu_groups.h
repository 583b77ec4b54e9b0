#pragma once

#include <vector>

#include "cgroup/affinity/gpu_binding.h"
#include "launcher/spec/messages.pb.h"
#include "pmi/local_world.h"

namespace ramify::agent {

// The variables as the ranks of a program would see them. The agent's own may be ssh's.
cgroup::affinity::VariableLookup program_variables(const proto::LaunchPlan& plan,
                                                   std::uint32_t program);

// This host's ranks, grouped by the GPUs that their programs' variables leave visible.
std::vector<cgroup::affinity::GpuGroup> gpu_groups_of(const proto::LaunchPlan& plan,
                                                      const pmi::LocalWorld& job);

}  // namespace ramify::agent
