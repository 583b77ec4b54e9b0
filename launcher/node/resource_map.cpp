#include "launcher/node/resource_map.h"

#include <sys/stat.h>

#include "base/environment.h"
#include "base/file.h"
#include "cgroup/affinity/gpu_binding.h"
#include "launcher/client/state_directory.h"
#include "launcher/overlay/launch_method.h"
#include "launcher/spec/node_variables.h"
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

std::vector<std::string> ResourceMap::job_environment(const proto::ResourceSet& resources,
                                                      const agent::StepSandbox& sandbox) const {
  std::vector<std::string> variables;
  if (config_.has_gpus()) {
    std::vector<std::uint32_t> indexes;
    for (const GpuIndex gpu : load_ranges<GpuIndex>(resources.gpus()).members()) {
      indexes.push_back(number(gpu));
    }
    const auto own_variable = [](std::string_view name) -> std::optional<std::string_view> {
      if (const char* value = std::getenv(std::string(name).c_str())) return value;
      return std::nullopt;
    };
    variables = cgroup::affinity::visibility_variables(machine_, own_variable, indexes);
  }
  variables.push_back(
      fmt::format("{}={}", client::directory_variable, config_.controller().directory()));
  const std::filesystem::path copy = sandbox.directory() / "contact";
  if (replace_file(copy, config_.controller().SerializeAsString(), S_IRUSR)) {
    variables.push_back(fmt::format("{}={}", client::endpoint_variable, copy.native()));
  }
  return variables;
}

bool ResourceMap::has_own_gpu_lists() const {
  const proto::ClusterConfig& setup = config_.controller().cluster();
  const bool spans_machines = !config_.controller().addresses().empty();
  return spans_machines && setup.srun().empty() &&
         (!setup.hosts().empty() || spec::starts_tasks(config_.tree()));
}

void ResourceMap::amend(proto::LaunchPlan& plan, const proto::ResourceSet& resources,
                        const agent::StepSandbox& sandbox) const {
  if (has_own_gpu_lists()) spec::apply_node_variables(*plan.mutable_environment());
  set_variables(*plan.mutable_environment(), job_environment(resources, sandbox));
  plan.mutable_attributes()->clear_cpus();  // They were those of another host, or of the whole job.
  store_ranges(cpus(resources), *plan.mutable_attributes()->mutable_cpus());
  if (cpu_map_.empty() && !plan.options().binding().lists().empty())
    plan.mutable_options()->mutable_binding()->set_lists_may_not_fit(true);
}

}  // namespace ramify::node
