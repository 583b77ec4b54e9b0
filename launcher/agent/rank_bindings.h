#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cgroup/affinity/binding_map.h"
#include "cgroup/affinity/cpu_claims.h"
#include "cgroup/affinity/topology.h"
#include "launcher/spec/messages.pb.h"
#include "pmi/local_world.h"

namespace ramify::agent {

// Where this host's ranks sit. Other jobs keep off their cores for as long as it lives.
class RankBindings {
 public:
  // Stays within the CPUs that the calling thread may run on. An error continues "cannot run ranks
  // on n1: ".
  static Result<RankBindings> compute(const cgroup::affinity::Binding& binding,
                                      const proto::LaunchPlan& plan, const pmi::LocalWorld& job);

  // For cgroup::take_seat.
  const cgroup::affinity::RankBinding& of(std::size_t local_rank) const {
    return bound_.ranks[local_rank];
  }
  // NAME=VALUE, to replace the caller's.
  const std::vector<std::string>& variables(std::size_t local_rank) const {
    return of(local_rank).gpus.variables;
  }
  // Where each local rank may run, pinned or not.
  std::vector<CpuSet> cpus() const;
  // The CPUs of all the ranks, or none if they are not pinned.
  const CpuSet& pinned_cpus() const { return bound_.pinned; }

  // Each continues "rank 0 on n1 ", for the host's first rank.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // If it was asked for. It continues "n1: ".
  const std::optional<std::string>& drawing() const { return drawing_; }

  Result<hwloc_topology*> topology();  // It is discovered when it is first needed.
  std::size_t descriptors() const { return claims_.descriptors(); }

 private:
  explicit RankBindings(std::size_t ranks);

  Status bind(const cgroup::affinity::Binding& binding, cgroup::affinity::BindingInput input);
  void keep_only_gpus();

  std::optional<cgroup::affinity::Topology> topology_;
  CpuSet allowed_ = current_cpus();
  cgroup::affinity::CpuClaims claims_;
  cgroup::affinity::BindingMap bound_;
  std::vector<std::string> warnings_;
  std::optional<std::string> drawing_;
};

}  // namespace ramify::agent
