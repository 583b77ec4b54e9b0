#include "sched/node_requirement.h"

#include <algorithm>

#include "base/layout.h"

namespace ramify::sched {

std::uint32_t NodeRequirement::capacity(const Node& node, Resources free) const {
  if (exclusive && free.cores < node.total.cores) return 0;
  if (free.memory < memory_per_node || free.gpus < gpus_per_node) return 0;
  if (all_memory && free.memory < node.total.memory) return 0;

  // A CPU is a hardware thread, but cores are given, and their memory is charged, whole.
  std::uint64_t cores = free.cores;
  if (memory_per_cpu > 0) {
    cores = std::min(cores, std::min(free.memory, max_memory) / memory_per_cpu / node.threads);
  }
  if (cores * node.threads < min_cpus) return 0;
  std::uint64_t ranks =
      std::min({cores * std::min(node.threads, threads_per_core) / cpus_per_rank,
                cores * ranks_per_core, std::uint64_t{node.sockets} * ranks_per_socket});
  if (overcommit && cores > 0) ranks = max_ranks;
  if (gpus_per_rank > 0) ranks = std::min<std::uint64_t>(ranks, free.gpus / gpus_per_rank);
  return ranks < min_ranks ? 0
                           : static_cast<std::uint32_t>(std::min<std::uint64_t>(ranks, max_ranks));
}

Resources NodeRequirement::cost(const Node& node, std::uint32_t ranks) const {
  Resources cost = node.total;
  if (!exclusive) {
    cost.cores =
        std::max({divide_up(ranks * cpus_per_rank, std::min(node.threads, threads_per_core)),
                  divide_up(ranks, ranks_per_core), divide_up(min_cpus, node.threads)});
    cost.gpus = std::max(gpus_per_node, ranks * gpus_per_rank);
  }
  const std::uint64_t cpus = std::uint64_t{cost.cores} * node.threads;
  const bool takes_all_memory = all_memory && node.total.memory != unlimited_memory;
  if (!takes_all_memory && memory_per_cpu <= node.total.memory / cpus) {
    cost.memory = memory_per_node + memory_per_cpu * cpus;
  }
  if (memory_per_cpu > 0) cost.memory = std::min(cost.memory, max_memory);
  return cost;
}

}  // namespace ramify::sched
