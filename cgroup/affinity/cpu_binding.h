#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "cgroup/affinity/machine.h"
#include "cgroup/affinity/messages.pb.h"

// Chooses the CPUs to which each local rank is pinned. It does no I/O.

namespace ramify::cgroup::affinity {

using Binding = proto::Binding;

bool asks_for_pinning(const Binding& binding);

// Gives each rank the CPUs that the binding lists for it.
Result<std::vector<CpuSet>> listed_cpus(const Binding& binding, const Machine& machine,
                                        const CpuSet& allowed, std::span<const Rank> ranks);

// Follows the binding's unit and order, and avoids every core in which other jobs have `taken` a
// CPU. An error says why the ranks are better left unpinned.
Result<std::vector<CpuSet>> choose_cpus(const Binding& binding, const Machine& allowed,
                                        const CpuSet& taken, HostSlice slice);

}  // namespace ramify::cgroup::affinity
