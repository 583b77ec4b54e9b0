#include "base/cpu_set.h"

#include <sched.h>

#include <array>

namespace ramify {
namespace {

using CpuMask = std::array<cpu_set_t, max_cpus / CPU_SETSIZE>;

}  // namespace

CpuSet current_cpus() {
  CpuMask mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  CpuSet cpus;
  for (std::uint32_t cpu = 0, left = CPU_COUNT_S(sizeof mask, mask.data()); left > 0; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof mask, mask.data())) continue;
    cpus.insert(Cpu{cpu});
    --left;
  }
  return cpus;
}

void set_affinity(const CpuSet& cpus, pid_t thread) noexcept {
  CpuMask mask{};
  for (const Range range : cpus.ranges()) {
    for (std::uint32_t cpu = range.first; cpu < std::min(range.end, max_cpus); ++cpu) {
      CPU_SET_S(cpu, sizeof mask, mask.data());
    }
  }
  sched_setaffinity(thread, sizeof mask, mask.data());
}

}  // namespace ramify
