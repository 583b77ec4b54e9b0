#pragma once

#include "cgroup/affinity/machine.h"
#include "launcher/agent/step_sandbox.h"
#include "launcher/client/job_record.h"

namespace ramify::node {

// Turns what the controller has allotted, by the configuration's count, into this machine's own
// CPUs and GPUs.
class ResourceMap {
 public:
  explicit ResourceMap(const proto::DaemonConfig& config);

  // Empty if the machine is smaller than the configuration says. Nothing is pinned then.
  CpuSet cpus(const proto::ResourceSet& resources) const;
  // NAME=VALUE. They lead to the GPUs, and to a copy of the contact file, which this makes.
  std::vector<std::string> job_environment(const proto::ResourceSet& resources,
                                           const agent::StepSandbox& sandbox) const;
  // Whether PBS, LSF or Grid Engine has chosen each node's GPUs. A job may come from any node.
  bool has_own_gpu_lists() const;
  void amend(proto::LaunchPlan& plan, const proto::ResourceSet& resources,
             const agent::StepSandbox& sandbox) const;

 private:
  const proto::DaemonConfig& config_;
  cgroup::affinity::Machine machine_;
  std::vector<CpuSet> cpu_map_;  // For each CPU of the configuration.
};

}  // namespace ramify::node
