#pragma once

#include <vector>

#include "base/cpu_set.h"
#include "launcher/spec/messages.pb.h"
#include "sched/input.h"
#include "sched/inventory.h"

namespace ramify::controller {

using proto::ResourceSet;
using sched::JobId;
using sched::never;
using sched::NodeId;
using sched::Time;

// Which CPUs and GPUs of each node are given out: of the cluster to jobs, or of a job to its steps.
// The scheduler only counts them.
class ResourcePool {
 public:
  explicit ResourcePool(const sched::Inventory& inventory);

  // The node has these, rather than those from 0 upwards.
  void set_resources(NodeId node, const ResourceSet& all);

  sched::Resources free(NodeId node) const;
  std::size_t free_cpus() const { return free_cpus_; }

  // The lowest that are free.
  ResourceSet choose(NodeId node, sched::Resources wanted) const;

  void take(NodeId node, const ResourceSet& resources);
  void release(NodeId node, const ResourceSet& resources);

 private:
  struct NodeResources {
    CpuSet cpus;
    CpuSet used_cpus;
    RangeSet<GpuIndex> gpus;
    RangeSet<GpuIndex> used_gpus;
    std::uint64_t used_memory = 0;

    CpuSet cpus_free() const { return cpus - used_cpus; }
  };

  const sched::Inventory& inventory_;
  std::vector<NodeResources> nodes_;
  std::size_t free_cpus_ = 0;
};

}  // namespace ramify::controller
