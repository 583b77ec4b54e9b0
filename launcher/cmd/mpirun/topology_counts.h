#pragma once

#include <array>

#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/resources/launch.h"

namespace ramify::cmd::mpirun {

// How many of each unit a host has, among the CPUs that ranks may use there.
struct TopologyCounts {
  std::array<std::uint32_t, 6> counts{};

  std::uint32_t of(Mapping::Unit unit) const { return counts.at(number(unit)); }
};

// This machine is not asked, but looked at.
Result<std::vector<TopologyCounts>> count_topology(resources::HeldAllocation& venue,
                                                   const std::vector<spec::Node>& hosts,
                                                   const spec::InvocationContext& caller);

// "ramify census", which runs on each host.
int topology_command(Words arguments);

}  // namespace ramify::cmd::mpirun
