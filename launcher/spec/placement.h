#pragma once

// Decides which rank runs on which host of an allocation, for every front end and for spawns.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/layout.h"
#include "launcher/spec/job_spec.h"

namespace ramify::spec {

struct Placement {
  std::vector<std::string> hosts;  // Those that have ranks, in the allocation's order.
  Layout layout;
  std::vector<std::uint32_t> program_ranks;

  std::vector<std::uint32_t> program_ends() const;
};

// `load` is the number of ranks that already run on each node, when these are spawned. The programs
// that name their hosts then choose first.
Result<Placement> place_ranks(const JobSpec& spec, const Allocation& allocation,
                              const Counts& load = {});

// "ranks 0-3".
std::string describe(const RankSet& ranks);
// A line for each host, and for each program if there are several.
std::string describe(const Placement& placement, const JobSpec& spec,
                     std::span<const Node> spares = {});

}  // namespace ramify::spec
