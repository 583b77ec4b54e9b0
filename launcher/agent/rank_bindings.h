#pragma once

#include <optional>
#include <vector>

#include "cgroup/affinity/binding_map.h"
#include "cgroup/affinity/cpu_claims.h"
#include "launcher/agent/reporter.h"

namespace ramify::agent {

// Asks for this machine, unless the ranks' variables describe another to hwloc.
affinity::TopologyRequest topology_request(const affinity::VariableLookup& lookup, bool with_gpus);

// The CPUs, memory policy and GPUs of each of this host's ranks. It holds the claims that keep
// other jobs off their cores.
class RankBindings {
 public:
  // Stays within the CPUs that the calling thread may run on.
  Status compute(const HostPlan& plan, const Reporter& reporter);

  const affinity::RankBinding& of(std::size_t local_rank) const { return map_.ranks[local_rank]; }
  // Where each local rank may run, pinned or not.
  std::vector<CpuSet> cpus() const;
  // The CPUs of all the ranks, or none if they are not pinned.
  const CpuSet& pinned_cpus() const { return map_.pinned; }

  Result<hwloc_topology*> topology();  // Discovers it if binding did not need it.
  std::size_t descriptors() const { return claims_.descriptors(); }

 private:
  Status bind(const affinity::Binding& binding, affinity::BindingInput& input);
  bool keep_only_gpus();

  std::optional<affinity::Topology> topology_;
  affinity::CpuClaims claims_;
  affinity::BindingMap map_;
};

}  // namespace ramify::agent
