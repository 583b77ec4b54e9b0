#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "test/sim/queue/network.h"
#include "test/sim/queue/truth.h"
#include "test/sim/queue/world.h"

namespace ramify::sim::queue {

class Daemon;

// The surroundings of each simulated process.
struct Cluster {
  World& world;
  Network network{world};
  Truth truth{world};
  std::array<Daemon*, max_nodes + 1> daemons{};      // The one that is alive on each node, by host.
  std::function<void(std::uint32_t job)> on_ending;  // The controller tells a node to end the job.
};

// What the controller's clock shows as the simulation begins.
inline constexpr Duration wall_clock_origin = 24h * 20'000;
inline Nanos simulated_time(std::int64_t stored) { return Duration(stored) - wall_clock_origin; }

}  // namespace ramify::sim::queue
