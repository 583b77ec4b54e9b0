#pragma once

#include <algorithm>
#include <vector>

#include "base/cpu_set.h"
#include "launcher/controller/records.h"

namespace ramify::controller {

using proto::ResourceSet;

// The `count` lowest members of the set, or all if it has fewer.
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

// The `count` lowest of these GPUs that have the types which `requirement` asks for.
RangeSet<GpuIndex> choose_gpus(const sched::Node& node, const sched::NodeRequirement& requirement,
                               std::uint32_t count, const RangeSet<GpuIndex>& among);

// Tracks which CPUs and GPUs of each node are given out, by the cluster to jobs or by a job to its
// steps. The scheduler only counts them. CPUs are numbered by socket, then core, then thread.
class ResourcePool {
 public:
  explicit ResourcePool(const Inventory& inventory) : inventory_(inventory) {}

  // Adds the next node of the inventory, which has these CPUs and GPUs of `hardware`.
  void add_node(const sched::Node& hardware, const CpuSet& cpus, const RangeSet<GpuIndex>& gpus);

  // Its cores are those that no job holds. In the other two, shared cores count as free.
  sched::Resources free(NodeId node) const;
  sched::SocketCores free_cores(NodeId node) const;
  std::size_t free_cpus() const { return free_cpus_; }

  // Chooses the lowest free ids, in the sockets that `requirement` allows. A job that shares
  // cores gets those with the fewest jobs.
  ResourceSet choose(const NodeAssignment& wanted, const sched::NodeRequirement& requirement) const;
  CpuSet lowest_free_cpus(NodeId node, std::uint32_t count) const;

  void take(NodeId node, const ResourceSet& resources);
  void release(NodeId node, const ResourceSet& resources);

 private:
  struct NodeResources {
    CpuSet cpus;
    std::vector<CpuSet> sockets;      // The same CPUs, by socket.
    CpuSet used_cpus;                 // By jobs that do not share them.
    std::vector<CpuSet> shared_cpus;  // Those of each job that does.
    RangeSet<GpuIndex> gpus;
    RangeSet<GpuIndex> used_gpus;
    std::uint64_t used_memory = 0;

    CpuSet cpus_free() const { return cpus - used_cpus; }
  };

  CpuSet whole_cores(NodeId node, const ResourceSet& resources) const;
  CpuSet least_shared(const NodeAssignment& wanted,
                      const sched::NodeRequirement& requirement) const;

  const Inventory& inventory_;
  std::vector<NodeResources> nodes_;
  std::size_t free_cpus_ = 0;
};

}  // namespace ramify::controller
