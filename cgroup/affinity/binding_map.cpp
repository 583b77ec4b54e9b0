#include "cgroup/affinity/binding_map.h"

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

MemoryPolicy memory_policy(const Binding& binding, const BindingInput& input, const CpuSet& cpus) {
  using Mode = MemoryPolicy::Mode;
  switch (binding.memory()) {
    case Binding::LOCAL: return {Mode::only, input.machine.memory_near(cpus)};
    case Binding::PREFERRED: return {Mode::preferred, input.machine.memory_near(cpus)};
    case Binding::INTERLEAVED: return {Mode::interleaved, input.machine.memory_near(input.allowed)};
    default: return {};
  }
}

Result<BindingMap> bind_cpus(const Binding& binding, const BindingInput& input) {
  BindingMap map{.ranks = std::vector<RankBinding>(input.ranks.size())};
  if (!asks_for_pinning(binding)) return map;

  const bool is_listed = !binding.lists().empty();
  const auto cpus = is_listed ? listed_cpus(binding, input.machine, input.allowed, input.ranks)
                              : choose_cpus(binding, input.machine.within(input.allowed),
                                            input.taken, input.slice);
  if (!cpus && is_listed && !binding.lists_may_not_fit()) return fail(cpus.error());
  if (!cpus) {
    map.why_unpinned = cpus.error();
    return map;
  }
  for (std::size_t i = 0; i < cpus->size(); ++i) {
    map.ranks[i].cpus = (*cpus)[i];
    map.pinned |= (*cpus)[i];
  }
  return map;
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

Result<BindingMap> compute_bindings(const Binding& binding, const BindingInput& input) {
  Result<BindingMap> map = bind_cpus(binding, input);
  if (!map) return map;

  std::vector<CpuSet> rank_cpus;
  for (RankBinding& rank : map->ranks) {
    rank_cpus.push_back(rank.cpus.empty() ? input.allowed : rank.cpus);
    rank.memory = memory_policy(binding, input, rank_cpus.back());
  }
  for (std::size_t i = 0; i < map->ranks.size() && !binding.gpu_lists().empty(); ++i) {
    const Binding::CpuList& list =
        binding.gpu_lists(static_cast<int>(i % binding.gpu_lists_size()));
    std::vector<std::uint32_t> indexes;
    for (const Cpu index : load_ranges<Cpu>(list.bounds()).members())
      indexes.push_back(number(index));
    map->ranks[i].gpus = {
        load_ranges<Cpu>(list.bounds()).to_string(),
        visibility_variables(input.machine, input.gpu_groups.front().lookup, indexes)};
  }
  if (binding.gpus_per_rank() == 0) return map;

  auto gpus = assign_gpus(input.machine, input.gpu_groups, rank_cpus, binding.gpus_per_rank());
  if (!gpus) return fail(gpus.error());
  for (std::size_t i = 0; i < gpus->size(); ++i) map->ranks[i].gpus = std::move((*gpus)[i]);
  return map;
}

}  // namespace ramify::cgroup::affinity
