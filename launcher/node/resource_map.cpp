#include "launcher/node/resource_map.h"

#include <sys/stat.h>

#include "base/environment.h"
#include "cgroup/affinity/gpu_binding.h"
#include "launcher/agent/step_sandbox.h"
#include "launcher/client/state_directory.h"
#include "launcher/node/step_file.h"
#include "launcher/overlay/launch_method.h"
#include "launcher/spec/plan.h"

namespace ramify::node {

ResourceMap::ResourceMap(const proto::DaemonConfig& config) : config_(config) {
  const CpuSet allowed = current_cpus();
  const bool is_big_enough = config.total_cpus() <= allowed.size();
  if (!is_big_enough && !config.has_gpus()) return;
  const auto topology = cgroup::affinity::Topology::discover({.with_gpus = config.has_gpus()});
  if (!topology || topology->is_synthetic()) return;
  machine_ = cgroup::affinity::Machine::of(*topology).within(allowed);
  if (!is_big_enough) return;

  // Many sites count a core as one CPU, however many threads it has.
  const bool counts_cores = config.threads() == 1 && config.total_cpus() <= machine_.cores.size();
  for (const cgroup::affinity::Core& core : machine_.cores) {
    if (counts_cores) {
      cpu_map_.push_back(core.cpus);
      continue;
    }
    for (const Cpu cpu : core.cpus.members()) cpu_map_.emplace_back().insert(cpu);
  }
}

CpuSet ResourceMap::cpus(const proto::ResourceSet& resources) const {
  CpuSet real;
  for (const Cpu cpu : load_ranges<Cpu>(resources.cpus()).members()) {
    if (const std::size_t unit = config_.cpu_offset() + number(cpu); unit < cpu_map_.size()) {
      real |= cpu_map_[unit];
    }
  }
  return real;
}

agent::LocalResources ResourceMap::resolve(const proto::ResourceSet& resources,
                                           const std::filesystem::path& directory) const {
  const proto::ControllerEndpoint& controller = config_.controller();
  // PBS, LSF and Grid Engine choose each node's GPUs, and a job may come from any node.
  const bool has_own_gpu_lists =
      !controller.addresses().empty() && controller.cluster().srun().empty() &&
      (!controller.cluster().hosts().empty() || spec::starts_tasks(config_.tree()));
  agent::LocalResources local{cpus(resources), cpu_map_.empty(), has_own_gpu_lists};
  local.has_usage_file = true;
  if (config_.has_gpus()) {
    const std::vector<std::string> own = current_environment();
    const auto lookup = [&](std::string_view name) { return find_variable(own, name); };
    local.variables = cgroup::affinity::select_gpus(machine_, lookup, resources.gpus()).variables;
  }
  local.variables.push_back(
      fmt::format("{}={}", client::directory_variable, controller.directory()));
  local.variables.push_back(
      fmt::format("{}={}", agent::daemon_id_variable, agent::own_daemon_id()));
  const std::string copy = directory.native() + "/contact";
  if (create_step_file(copy, controller.SerializeAsString(), S_IRUSR))
    local.variables.push_back(fmt::format("{}={}", client::endpoint_variable, copy));
  return local;
}

}  // namespace ramify::node
