#pragma once

#include <cstdint>

namespace ramify::sim::queue {

// Simulates a cluster for each seed, and prints what the seeds exercised. At the first that breaks
// a guarantee, it prints that seed's trace instead. Returns the exit status.
int try_seeds(std::uint64_t first, std::uint64_t count);

}  // namespace ramify::sim::queue
