#pragma once

#include "cgroup/machine.h"
#include "launcher/agent/premises.h"
#include "launcher/cluster/ledger.h"
#include "launcher/cluster/records.h"

namespace ramify::cluster {

// Turns what the controller has allotted, by the configuration's count, into this machine's own
// CPUs and GPUs.
class Quarters {
 public:
  explicit Quarters(const wire::Boot& boot);

  // Empty if the machine is smaller than the configuration says. Nothing is pinned then.
  CpuSet cpus(const Allotment& allotment) const;
  // NAME=VALUE. They lead to the GPUs, and to a copy of the contact file, which this makes.
  std::vector<std::string> furnish(const Allotment& allotment, const Premises& premises) const;
  // Whether PBS, LSF or Grid Engine has chosen each node's GPUs. A job may come from any node.
  bool has_own_gpu_lists() const;
  void amend(ramify::wire::Plan& plan, const Allotment& allotment, const Premises& premises) const;

 private:
  const wire::Boot& boot_;
  cgroup::Machine machine_;
  std::vector<CpuSet> units_;  // For each CPU of the configuration.
};

}  // namespace ramify::cluster
