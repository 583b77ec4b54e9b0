#pragma once

#include <cstdint>

#include "sched/inventory.h"

namespace ramify::sched {

// What a job needs of each of its nodes.
struct NodeRequirement {
  std::uint32_t min_ranks = 1;
  std::uint32_t max_ranks = max_ranks_per_host;
  std::uint32_t cpus_per_rank = 1;
  std::uint32_t gpus_per_node = 0;
  std::uint32_t gpus_per_rank = 0;
  std::uint64_t memory_per_node = 0;
  std::uint64_t memory_per_cpu = 0;
  std::uint64_t max_memory = unlimited_memory;        // Its partition's limit for one node.
  std::uint32_t ranks_per_core = max_ranks_per_host;  // These three are ceilings.
  std::uint32_t ranks_per_socket = max_ranks_per_host;
  std::uint32_t threads_per_core = max_ranks_per_host;
  std::uint32_t min_cpus = 0;
  bool all_memory = false;
  bool exclusive = false;
  bool overcommit = false;  // Ranks may outnumber CPUs.

  // How many ranks fit in what is free.
  std::uint32_t capacity(const Node& node, Resources free) const;
  Resources cost(const Node& node, std::uint32_t ranks) const;
};

}  // namespace ramify::sched
