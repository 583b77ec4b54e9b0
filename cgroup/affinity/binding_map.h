#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cgroup/affinity/cpu_binding.h"
#include "cgroup/affinity/rank_binding.h"

namespace ramify::cgroup::affinity {

// What a host has to offer its ranks.
struct BindingInput {
  Machine machine;
  CpuSet allowed;
  CpuSet taken;                      // By other jobs.
  std::vector<GpuGroup> gpu_groups;  // Needed only for GPUs.
  std::span<const Rank> ranks;
  HostSlice slice;
};

// Where all of a host's ranks sit.
struct BindingMap {
  std::vector<RankBinding> ranks;     // By local rank.
  CpuSet pinned;                      // The CPUs of all of them. Either all are pinned or none is.
  std::optional<Error> why_unpinned;  // Set if pinning was asked for in vain.
};

Result<BindingMap> compute_bindings(const Binding& binding, const BindingInput& input);

}  // namespace ramify::cgroup::affinity
