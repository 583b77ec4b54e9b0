#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cgroup/affinity/gpu_binding.h"

// Chooses the CPUs, NUMA nodes and GPUs to which each of a host's ranks is bound.

namespace ramify::cgroup::affinity {

using Binding = proto::Binding;

bool asks_for_pinning(const Binding& binding);
// Whether the unit may hold several cores.
bool is_wider_than_core(Binding::Unit unit);
// Returns `binding` with another's choice of CPUs. It keeps its memory policy and its GPUs.
Binding with_cpus_of(const Binding& binding, Binding other);

// Gives each rank the CPUs that the binding lists for it.
Result<std::vector<CpuSet>> listed_cpus(const Binding& binding, const Machine& machine,
                                        const CpuSet& allowed, std::span<const Rank> ranks);

// Follows the binding's unit and order, and avoids every core in which other jobs have `taken` a
// CPU. An error says why the ranks are better left unpinned.
Result<std::vector<CpuSet>> choose_cpus(const Binding& binding, const Machine& allowed,
                                        const CpuSet& taken, HostSlice slice);

// One rank's CPU affinity, NUMA memory policy and GPUs.
struct RankBinding {
  CpuSet cpus;  // Empty unless it is pinned.
  Binding::Memory memory_policy = Binding::INHERITED;
  NumaSet memory_nodes;
  GpuBinding gpus;
};

// Runs in a child between vfork and exec, and so does not allocate.
void apply_binding(const RankBinding& binding) noexcept;

// The child cannot report that the kernel refuses memory policies, so this checks beforehand.
Status check_memory_policies();

// Consecutive ranks of a host that run one program.
struct ProgramBinding {
  const Binding* binding;
  std::uint32_t ranks;
};

// A host's hardware and ranks, from which their bindings are computed.
struct BindingInput {
  Machine machine;
  CpuSet allowed;
  CpuSet taken;                      // By other jobs.
  std::vector<GpuGroup> gpu_groups;  // Needed only for GPUs.
  std::span<const Rank> ranks;
  HostSlice slice;
  std::vector<ProgramBinding> programs;  // Empty unless they choose their CPUs differently.
};

// The bindings of all of a host's ranks.
struct BindingMap {
  std::vector<RankBinding> ranks;     // By local rank.
  CpuSet pinned;                      // The CPUs of all of them. Either all are pinned or none is.
  std::optional<Error> why_unpinned;  // Set if pinning was asked for but is impossible.
};

Result<BindingMap> compute_bindings(const Binding& binding, const BindingInput& input);

// For --show-binding: a line about the machine, a picture of its cores with the ranks on each, and
// a table of the bindings. It has no final newline, and always fits into one message.
std::string draw_bindings(const BindingInput& input, const BindingMap& bindings);

}  // namespace ramify::cgroup::affinity
