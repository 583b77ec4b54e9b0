#include "launcher/controller/resource_pool.h"

namespace ramify::controller {

std::vector<CpuSet> split_by_socket(const CpuSet& cpus, const sched::Node& hardware) {
  const std::uint32_t size = hardware.total.cores / hardware.sockets * hardware.threads;
  std::vector<CpuSet> sockets;
  for (std::uint32_t i = 0; i < hardware.sockets; ++i) {
    CpuSet socket =
        cpus & CpuSet({i * size, i + 1 < hardware.sockets ? (i + 1) * size : UINT32_MAX});
    if (!socket.empty()) sockets.push_back(std::move(socket));
  }
  return sockets;
}

ResourcePool::ResourcePool(const sched::Inventory& inventory) : inventory_(inventory) {
  for (const NodeId node : inventory.all()) {
    const CpuSet cpus({0, inventory[node].cpus()});
    nodes_.push_back({.cpus = cpus,
                      .sockets = split_by_socket(cpus, inventory[node]),
                      .gpus = RangeSet<GpuIndex>({0, inventory[node].total.gpus})});
    free_cpus_ += inventory[node].cpus();
  }
}

void ResourcePool::set_resources(NodeId node, const ResourceSet& all, const sched::Node& hardware) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus.size();
  entry.cpus = load_ranges<Cpu>(all.cpus());
  entry.sockets = split_by_socket(entry.cpus, hardware);
  entry.gpus = load_ranges<GpuIndex>(all.gpus());
  free_cpus_ += entry.cpus.size();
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

ResourceSet ResourcePool::choose(const sched::NodeAssignment& wanted,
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
