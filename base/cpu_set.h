#pragma once

// Sets of CPUs, and a thread's CPU affinity.

#include <sys/types.h>

#include <cstdint>

#include "base/range_set.h"

namespace ramify {

enum class Cpu : std::uint32_t {};  // A hardware thread, by the number that Linux gives it.
using CpuSet = RangeSet<Cpu>;

inline constexpr std::uint32_t max_cpus = 8192;  // The kernel's largest NR_CPUS.

// The calling thread's affinity mask.
CpuSet current_cpus();
// Does nothing if this host has none of the CPUs, and does not allocate. Thread 0 is the caller.
void set_affinity(const CpuSet& cpus, pid_t thread = 0) noexcept;

}  // namespace ramify
