#include "launcher/controller/resource_pool.h"

namespace ramify::controller {
namespace {

template <class Id>
RangeSet<Id> lowest(const RangeSet<Id>& set, std::uint32_t count) {
  RangeSet<Id> chosen;
  for (const Range range : set.ranges()) {
    const std::uint32_t taken = std::min(count, range.size());
    chosen.insert({range.first, range.first + taken});
    count -= taken;
  }
  return chosen;
}

}  // namespace

ResourcePool::ResourcePool(const sched::Inventory& inventory) : inventory_(inventory) {
  for (const NodeId node : inventory.all()) {
    nodes_.push_back({.cpus = CpuSet({0, inventory[node].cpus()}),
                      .gpus = RangeSet<GpuIndex>({0, inventory[node].total.gpus})});
    free_cpus_ += inventory[node].cpus();
  }
}

void ResourcePool::set_resources(NodeId node, const proto::ResourceSet& all) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus.size();
  entry.cpus = load_ranges<Cpu>(all.cpus());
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

proto::ResourceSet ResourcePool::choose(NodeId node, sched::Resources wanted) const {
  const NodeResources& entry = nodes_[number(node)];
  proto::ResourceSet resources;
  store_ranges(lowest(entry.cpus_free(), wanted.cores * inventory_[node].threads),
               *resources.mutable_cpus());
  store_ranges(lowest(entry.gpus - entry.used_gpus, wanted.gpus), *resources.mutable_gpus());
  resources.set_memory(wanted.memory);
  return resources;
}

void ResourcePool::take(NodeId node, const proto::ResourceSet& resources) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus_free().size();
  entry.used_cpus |= load_ranges<Cpu>(resources.cpus());
  free_cpus_ += entry.cpus_free().size();
  entry.used_gpus |= load_ranges<GpuIndex>(resources.gpus());
  entry.used_memory += resources.memory();
}

void ResourcePool::release(NodeId node, const proto::ResourceSet& resources) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus_free().size();
  entry.used_cpus = entry.used_cpus - load_ranges<Cpu>(resources.cpus());
  free_cpus_ += entry.cpus_free().size();
  entry.used_gpus = entry.used_gpus - load_ranges<GpuIndex>(resources.gpus());
  entry.used_memory -= resources.memory();
}

}  // namespace ramify::controller
