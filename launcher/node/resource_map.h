#pragma once

#include "cgroup/affinity/machine.h"
#include "launcher/agent/host_plan.h"
#include "launcher/client/messages.pb.h"

namespace ramify::node {

// Maps the CPUs and GPUs that the controller has allocated, which it numbers as the configuration
// does, to this machine's own.
class ResourceMap {
 public:
  explicit ResourceMap(const proto::DaemonConfig& config);

  const proto::DaemonConfig& config() const { return config_; }
  // Empty if the machine is smaller than the configuration says. Nothing is pinned then.
  CpuSet cpus(const proto::ResourceSet& resources) const;
  // Also copies the controller's endpoint into the step's directory, for commands within the step.
  agent::LocalResources resolve(const proto::ResourceSet& resources,
                                const std::filesystem::path& directory) const;

 private:
  proto::DaemonConfig config_;
  cgroup::affinity::Machine machine_;
  std::vector<CpuSet> cpu_map_;  // For each CPU of the configuration.
};

}  // namespace ramify::node
