#include "launcher/controller/resource_pool.h"

namespace ramify::controller {

void ResourcePool::add_node(const sched::Node& hardware, const CpuSet& cpus,
                            const RangeSet<GpuIndex>& gpus) {
  NodeResources& entry = nodes_.emplace_back(NodeResources{.cpus = cpus, .gpus = gpus});
  const std::uint32_t size = hardware.total.cores / hardware.sockets * hardware.threads;
  for (std::uint32_t i = 0; i < hardware.sockets; ++i) {
    const std::uint32_t end = i + 1 < hardware.sockets ? (i + 1) * size : UINT32_MAX;
    entry.sockets.push_back(cpus & CpuSet({i * size, end}));
  }
  free_cpus_ += cpus.size();
}

sched::Resources ResourcePool::free(NodeId node) const {
  const NodeResources& entry = nodes_[number(node)];
  const std::uint64_t memory = inventory_[node].total.memory;
  return {.cores = entry.cpus_free().size() / inventory_[node].threads,
          .gpus = (entry.gpus - entry.used_gpus).size(),
          .memory = memory - std::min(memory, entry.used_memory)};
}

sched::SocketCores ResourcePool::free_cores(NodeId node) const {
  const NodeResources& entry = nodes_[number(node)];
  sched::SocketCores cores;
  for (const CpuSet& socket : entry.sockets)
    cores.push_back((socket - entry.used_cpus).size() / inventory_[node].threads);
  return cores;
}

ResourceSet ResourcePool::choose(const NodeAssignment& wanted,
                                 const sched::NodeRequirement& requirement) const {
  const NodeResources& entry = nodes_[number(wanted.node)];
  const sched::Node& node = inventory_[wanted.node];
  const auto cores = requirement.choose_sockets(node, wanted.ranks, free_cores(wanted.node));
  CpuSet cpus;
  for (std::size_t i = 0; i < cores.size(); ++i)
    cpus |= lowest(entry.sockets[i] - entry.used_cpus, cores[i] * node.threads);
  ResourceSet chosen;
  store_ranges(cpus, *chosen.mutable_cpus());
  store_ranges(lowest(entry.gpus - entry.used_gpus, wanted.resources.gpus), *chosen.mutable_gpus());
  chosen.set_memory(wanted.resources.memory);
  return chosen;
}

CpuSet ResourcePool::lowest_free_cpus(NodeId node, std::uint32_t count) const {
  return lowest(nodes_[number(node)].cpus_free(), count);
}

void ResourcePool::take(NodeId node, const ResourceSet& resources) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus_free().size();
  entry.used_cpus |= load_ranges<Cpu>(resources.cpus());
  free_cpus_ += entry.cpus_free().size();
  entry.used_gpus |= load_ranges<GpuIndex>(resources.gpus());
  entry.used_memory += resources.memory();
}

void ResourcePool::release(NodeId node, const ResourceSet& resources) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus_free().size();
  entry.used_cpus = entry.used_cpus - load_ranges<Cpu>(resources.cpus());
  free_cpus_ += entry.cpus_free().size();
  entry.used_gpus = entry.used_gpus - load_ranges<GpuIndex>(resources.gpus());
  entry.used_memory -= resources.memory();
}

}  // namespace ramify::controller
