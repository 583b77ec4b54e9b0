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

Result<BindingMap> bind_cpus(const Binding& binding, const BindingInput& input) {
  BindingMap map{.ranks = std::vector<RankBinding>(input.ranks.size())};
  if (!asks_for_pinning(binding)) return map;

  const bool is_listed = !binding.lists().empty();
  const auto cpus = is_listed ? listed_cpus(binding, input.machine, input.allowed, input.ranks)
                              : choose_cpus(binding, input.machine.within(input.allowed),
                                            input.taken, input.slice);
  const bool must_fit =
      is_listed ? !binding.lists_may_not_fit() : binding.overload() == Binding::FAILS;
  if (!cpus && must_fit) return fail(cpus.error());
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

// Each program avoids the cores to which the earlier ones are pinned.
Result<BindingMap> bind_programs(const BindingInput& input) {
  BindingMap map;
  BindingInput part = input;
  for (const auto [binding, ranks] : input.programs) {
    part.ranks = input.ranks.subspan(map.ranks.size(), ranks);
    part.slice = HostSlice::whole(ranks);
    Result<BindingMap> own = bind_cpus(*binding, part);
    if (!own) return own;
    if (own->why_unpinned) {
      own->ranks.resize(input.ranks.size());
      return own;
    }
    if (!is_wider_than_core(binding->unit())) part.taken |= own->pinned;
    for (RankBinding& rank : own->ranks) {
      if (rank.cpus.empty()) rank.cpus = input.allowed;
      map.pinned |= map.ranks.emplace_back(std::move(rank)).cpus;
    }
  }
  return map;
}

}  // namespace

Binding with_cpus_of(const Binding& binding, Binding other) {
  other.set_memory(binding.memory());
  other.set_gpus_per_rank(binding.gpus_per_rank());
  other.set_uses_granted_gpus(binding.uses_granted_gpus());
  *other.mutable_gpu_lists() = binding.gpu_lists();
  other.set_show(binding.show());
  return other;
}

void apply_binding(const RankBinding& binding) noexcept {
  if (!binding.cpus.empty()) set_affinity(binding.cpus);
  const NumaSet& nodes = binding.memory_nodes;
  if (binding.memory_policy == Binding::LOCAL) set_memory_policy(MPOL_BIND, nodes);
  if (binding.memory_policy == Binding::INTERLEAVED) set_memory_policy(MPOL_INTERLEAVE, nodes);
  // Of several nodes, MPOL_PREFERRED would heed only the first.
  if (binding.memory_policy == Binding::PREFERRED)
    nodes.size() == 1 ? set_memory_policy(MPOL_PREFERRED, nodes)
                      : set_memory_policy(MPOL_LOCAL, {});
}

Status check_memory_policies() {
  int mode = 0;
  if (syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, nullptr, 0UL) == 0) return {};
  return fail("the kernel refuses memory policies: {}. In a container, grant CAP_SYS_NICE",
              errno_text());
}

Result<BindingMap> compute_bindings(const Binding& binding, const BindingInput& input) {
  Result<BindingMap> map =
      input.programs.empty() ? bind_cpus(binding, input) : bind_programs(input);
  if (!map) return map;

  std::vector<CpuSet> rank_cpus;
  for (RankBinding& rank : map->ranks) {
    if (!binding.gpu_lists().empty()) {
      const int index = static_cast<int>(rank_cpus.size()) % binding.gpu_lists_size();
      rank.gpus = select_gpus(input.machine, input.gpu_groups.front().lookup,
                              binding.gpu_lists(index).bounds());
    }
    const CpuSet& cpus = rank_cpus.emplace_back(rank.cpus.empty() ? input.allowed : rank.cpus);
    rank.memory_policy = binding.memory();
    if (binding.memory() == Binding::INHERITED) continue;
    const bool is_interleaved = binding.memory() == Binding::INTERLEAVED;
    rank.memory_nodes = input.machine.memory_near(is_interleaved ? input.allowed : cpus);
  }
  if (binding.gpus_per_rank() == 0) return map;

  auto gpus = assign_gpus(input.machine, input.gpu_groups, rank_cpus, binding.gpus_per_rank());
  if (!gpus) return fail(gpus.error());
  for (std::size_t i = 0; i < gpus->size(); ++i) map->ranks[i].gpus = std::move((*gpus)[i]);
  return map;
}

}  // namespace ramify::cgroup::affinity
