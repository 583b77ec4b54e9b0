#pragma once

#include "test/sim/run.h"

namespace ramify::sim {

struct StepOutcome {
  int status = 0;
  std::uint32_t attempts = 0;
  std::uint32_t hosts_lost = 0;
};

// Simulates a step's attempts in turn, each with faults of its own, on the hosts that the product's
// RestartPlanner chooses. It throws a Violation if the product breaks one of its guarantees.
StepOutcome run_attempts(const Scenario& step);

}  // namespace ramify::sim
