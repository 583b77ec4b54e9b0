#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cgroup/affinity/machine.h"
#include "cgroup/affinity/messages.pb.h"

// Chooses the GPUs of each local rank, and the variables that select them. It does no I/O.

namespace ramify::cgroup::affinity {

// Looks up a variable in the ranks' environment.
using VariableLookup = std::function<std::optional<std::string_view>(std::string_view name)>;

struct GpuBinding {
  std::string names;                   // As the vendor's runtime knows them, between commas.
  std::vector<std::string> variables;  // NAME=VALUE.
};

// Ranks whose variables leave the same GPUs visible.
struct GpuGroup {
  VariableLookup lookup;
  std::vector<std::size_t> local_ranks;
  HostSlice slice;
};

bool see_the_same_gpus(const VariableLookup& some, const VariableLookup& others);

// Gives each local rank `count` GPUs of its own, as near as can be to its `cpus`, from among those
// that its group sees.
Result<std::vector<GpuBinding>> assign_gpus(const Machine& machine,
                                            std::span<const GpuGroup> groups,
                                            std::span<const CpuSet> cpus, std::uint32_t count);

// Leaves only some GPUs visible. `ranges` holds their indexes among those that the caller sees, as
// store_ranges writes them.
GpuBinding select_gpus(const Machine& machine, const VariableLookup& lookup,
                       const google::protobuf::RepeatedField<std::uint32_t>& ranges);

// How many GPUs the caller sees.
std::uint32_t count_gpus(const Machine& machine, const VariableLookup& lookup);
// Leaves visible all the GPUs that assign_gpus has given to these ranks.
GpuBinding join_gpus(const Machine& machine, const VariableLookup& lookup,
                     std::span<const GpuBinding> ranks);

}  // namespace ramify::cgroup::affinity
