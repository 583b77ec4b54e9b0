#include "launcher/controller/resource_pool.h"

#include "base/layout.h"

namespace ramify::controller {

RangeSet<GpuIndex> choose_gpus(const sched::Node& node, const sched::NodeRequirement& requirement,
                               std::uint32_t count, const RangeSet<GpuIndex>& among) {
  if (!node.has_mixed_gpus()) return lowest(among, count);
  return sched::gpus_in(requirement.choose_gpus(node, count, sched::mask_of(among)));
}

void ResourcePool::add_node(const sched::Node& hardware, const CpuSet& cpus,
                            const RangeSet<GpuIndex>& gpus) {
  NodeResources& entry = nodes_.emplace_back(NodeResources{.cpus = cpus, .gpus = gpus});
  const std::uint32_t size = hardware.cores() / hardware.sockets * hardware.threads;
  for (std::uint32_t i = 0; i < hardware.sockets; ++i) {
    const std::uint32_t end = i + 1 < hardware.sockets ? (i + 1) * size : UINT32_MAX;
    entry.sockets.push_back(cpus & CpuSet({i * size, end}));
  }
  free_cpus_ += cpus.size();
}

sched::Resources ResourcePool::free(NodeId node) const {
  const NodeResources& entry = nodes_[number(node)];
  const std::uint64_t memory = inventory_[node].total.memory;
  CpuSet cpus = entry.cpus_free();
  for (const CpuSet& shared : entry.shared_cpus) cpus = std::move(cpus) - shared;
  const RangeSet<GpuIndex> gpus = entry.gpus - entry.used_gpus;
  return {.cores = cpus.size() / inventory_[node].threads,
          .gpus = gpus.size(),
          .memory = memory - std::min(memory, entry.used_memory),
          .gpu_ids = inventory_[node].has_mixed_gpus() ? sched::mask_of(gpus) : 0,
          .shared = !entry.shared_cpus.empty()};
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
  const sched::Resources& amounts = wanted.resources;
  CpuSet cpus;
  if (amounts.shared) {
    cpus = least_shared(wanted, requirement);
  } else {
    const auto cores = requirement.choose_sockets(node, wanted.ranks, free_cores(wanted.node));
    for (std::size_t i = 0; i < cores.size(); ++i)
      cpus |= lowest(entry.sockets[i] - entry.used_cpus, cores[i] * node.threads);
  }
  const RangeSet<GpuIndex> gpus =
      amounts.gpu_ids != 0
          ? sched::gpus_in(amounts.gpu_ids)
          : choose_gpus(node, requirement, amounts.gpus, entry.gpus - entry.used_gpus);
  ResourceSet chosen;
  store_ranges(lowest(cpus, requirement.usable_cpus(node, wanted.ranks, amounts.cores)),
               *chosen.mutable_cpus());
  store_ranges(gpus, *chosen.mutable_gpus());
  chosen.set_memory(amounts.memory);
  chosen.set_shares_cpus(amounts.shared);
  return chosen;
}

CpuSet ResourcePool::least_shared(const NodeAssignment& wanted,
                                  const sched::NodeRequirement& requirement) const {
  const NodeResources& entry = nodes_[number(wanted.node)];
  const sched::Node& node = inventory_[wanted.node];
  std::vector<std::uint32_t> jobs(node.cpus());
  for (const CpuSet& shared : entry.shared_cpus) {
    for (const Cpu cpu : (shared & entry.cpus).members()) ++jobs[number(cpu)];
  }
  const auto jobs_on = [&](Cpu cpu) { return jobs[number(cpu)]; };
  CpuSet chosen;
  const auto take_from = [&](const CpuSet& among, std::uint32_t cores) {
    std::vector<Cpu> cpus = among.members();
    std::ranges::stable_sort(cpus, {}, jobs_on);
    cpus.resize(std::min<std::size_t>(cpus.size(), std::size_t{cores} * node.threads));
    for (const Cpu cpu : cpus) chosen.insert(cpu);
  };
  if (!requirement.limits_sockets(node)) {
    take_from(entry.cpus, wanted.resources.cores);
    return chosen;
  }

  std::vector<CpuSet> sockets = entry.sockets;
  std::ranges::stable_sort(sockets, {}, [&](const CpuSet& socket) {
    std::uint64_t load = 0;
    for (const Cpu cpu : socket.members()) load += jobs_on(cpu);
    return load;
  });
  sched::SocketCores cores;
  for (const CpuSet& socket : sockets) cores.push_back(socket.size() / node.threads);
  cores = requirement.choose_sockets(node, wanted.ranks, cores);
  for (std::size_t i = 0; i < sockets.size(); ++i) take_from(sockets[i], cores[i]);
  return chosen;
}

// With CR_CPU a job may have only some threads of a core, but no other job gets the rest.
CpuSet ResourcePool::whole_cores(NodeId node, const ResourceSet& resources) const {
  const std::uint32_t threads = inventory_[node].threads;
  const CpuSet held = load_ranges<Cpu>(resources.cpus());
  CpuSet cpus;
  for (const Range range : held.ranges())
    cpus.insert({range.first / threads * threads, divide_up(range.end, threads) * threads});
  return cpus;
}

CpuSet ResourcePool::lowest_free_cpus(NodeId node, std::uint32_t count) const {
  return lowest(nodes_[number(node)].cpus_free(), count);
}

void ResourcePool::take(NodeId node, const ResourceSet& resources) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus_free().size();
  if (resources.shares_cpus()) {
    entry.shared_cpus.push_back(whole_cores(node, resources));
  } else {
    entry.used_cpus |= whole_cores(node, resources);
  }
  free_cpus_ += entry.cpus_free().size();
  entry.used_gpus |= load_ranges<GpuIndex>(resources.gpus());
  entry.used_memory += resources.memory();
}

void ResourcePool::release(NodeId node, const ResourceSet& resources) {
  NodeResources& entry = nodes_[number(node)];
  free_cpus_ -= entry.cpus_free().size();
  const CpuSet cpus = whole_cores(node, resources);
  if (!resources.shares_cpus()) {
    entry.used_cpus = entry.used_cpus - cpus;
  } else if (const auto own = std::ranges::find(entry.shared_cpus, cpus);
             own != entry.shared_cpus.end()) {
    entry.shared_cpus.erase(own);
  }
  free_cpus_ += entry.cpus_free().size();
  entry.used_gpus = entry.used_gpus - load_ranges<GpuIndex>(resources.gpus());
  entry.used_memory -= resources.memory();
}

}  // namespace ramify::controller
