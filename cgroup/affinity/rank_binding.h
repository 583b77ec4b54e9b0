#pragma once

#include "base/error.h"
#include "cgroup/affinity/gpu_binding.h"
#include "cgroup/affinity/machine.h"

namespace ramify::cgroup::affinity {

struct MemoryPolicy {
  enum class Mode { inherited, only, preferred, interleaved };

  Mode mode = Mode::inherited;
  NumaSet nodes;
};

// One rank's CPU affinity, NUMA memory policy and GPUs.
struct RankBinding {
  CpuSet cpus;  // Empty unless it is pinned.
  MemoryPolicy memory;
  GpuBinding gpus;
};

// Runs in a child between vfork and exec, and so does not allocate.
void apply_binding(const RankBinding& binding) noexcept;

// The child cannot report that the kernel refuses memory policies, so this checks beforehand.
Status check_memory_policies();

}  // namespace ramify::cgroup::affinity
