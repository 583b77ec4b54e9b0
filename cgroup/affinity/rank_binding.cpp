#include "cgroup/affinity/rank_binding.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace ramify::cgroup::affinity {
namespace {

constexpr std::uint32_t max_numa_nodes = 1024;  // The most that Linux can be built for.

void set_memory_policy(int mode, const NumaSet& nodes) noexcept {
  constexpr std::uint32_t word_bits = sizeof(unsigned long) * CHAR_BIT;
  std::array<unsigned long, max_numa_nodes / word_bits> mask{};
  for (const Range range : nodes.ranges()) {
    for (std::uint32_t node = range.first; node < std::min(range.end, max_numa_nodes); ++node) {
      mask[node / word_bits] |= 1UL << (node % word_bits);
    }
  }
  // The kernel reads one bit fewer than it is told.
  syscall(SYS_set_mempolicy, mode, mask.data(), max_numa_nodes + 1UL);
}

}  // namespace

void apply_binding(const RankBinding& binding) noexcept {
  if (!binding.cpus.empty()) set_affinity(binding.cpus);
  const NumaSet& nodes = binding.memory.nodes;
  switch (binding.memory.mode) {
    case MemoryPolicy::Mode::inherited: break;
    case MemoryPolicy::Mode::only: set_memory_policy(MPOL_BIND, nodes); break;
    case MemoryPolicy::Mode::interleaved: set_memory_policy(MPOL_INTERLEAVE, nodes); break;
    case MemoryPolicy::Mode::preferred:
      // Of several nodes, MPOL_PREFERRED would heed only the first.
      nodes.size() == 1 ? set_memory_policy(MPOL_PREFERRED, nodes)
                        : set_memory_policy(MPOL_LOCAL, {});
      break;
  }
}

Status check_memory_policies() {
  int mode = 0;
  if (syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, nullptr, 0UL) == 0) return {};
  return fail("the kernel refuses memory policies: {}. In a container, grant CAP_SYS_NICE",
              errno_text());
}

}  // namespace ramify::cgroup::affinity
