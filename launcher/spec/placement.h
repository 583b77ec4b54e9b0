#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/layout.h"
#include "launcher/spec/step_spec.h"

namespace ramify::spec {

struct Placement {
  std::vector<std::string> hosts;  // Only those that have ranks.
  Layout layout;
  std::vector<std::uint32_t> program_ranks;

  std::vector<std::uint32_t> program_ends() const;
};

Result<Placement> place_ranks(const StepSpec& request);

// "ranks 0-3".
std::string describe(const RankSet& ranks);
// A line for each host, and for each program if there are several.
std::string describe(const Placement& placement, const StepSpec& request);

}  // namespace ramify::spec
