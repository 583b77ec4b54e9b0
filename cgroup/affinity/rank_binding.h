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

// What one rank has of its host.
struct RankBinding {
  CpuSet cpus;  // Empty unless it is pinned.
  MemoryPolicy memory;
  GpuBinding gpus;
};

// Runs in a child between vfork and exec, and so does not allocate.
void apply_binding(const RankBinding& binding) noexcept;

// The child cannot say that the kernel refuses it a memory policy, so this asks beforehand.
Status check_memory_policies();

}  // namespace ramify::cgroup::affinity
