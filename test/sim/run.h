#pragma once

#include "base/step_result.h"
#include "test/sim/scenario.h"

namespace ramify::sim {

struct RunResult {
  int status = 0;
  Nanos first_fence{};  // When the last host left it.
  Nanos all_read{};     // When the last rank had made its gets after that fence.
  Nanos end{};
  std::uint64_t busiest_link = 0;  // Bytes, one way.
  std::size_t launcher_bytes = 0;  // The most that it held of what it received.
  std::uint64_t events = 0;
  std::uint64_t trace = 0;

  // What a restart depends on.
  EndReason reason = EndReason::other;
  std::optional<HostId> culprit;
  std::set<std::uint32_t> reported_lost;
  std::set<std::uint32_t> down;  // In truth.

  bool operator==(const RunResult&) const = default;
};

// Simulates one attempt of a step. It throws a Violation if the product breaks one of its
// guarantees.
RunResult run(const Scenario& scenario);

}  // namespace ramify::sim
