#include "launcher/node/quarters.h"

#include <sys/stat.h>

#include "base/file.h"
#include "cgroup/gpus.h"
#include "launcher/cluster/state_folder.h"
#include "launcher/step/node_variables.h"
#include "launcher/step/starter.h"
#include "launcher/step/variables.h"

namespace ramify::cluster {

Quarters::Quarters(const wire::Boot& boot) : boot_(boot) {
  const CpuSet allowed = current_cpus();
  const bool is_big_enough = boot.cpus_in_all() <= allowed.size();
  if (!is_big_enough && !boot.has_gpus()) return;
  const auto topology = cgroup::Topology::discover({.with_gpus = boot.has_gpus()});
  if (!topology || topology->is_imagined()) return;
  machine_ = cgroup::Machine::of(*topology).within(allowed);
  if (!is_big_enough) return;

  // Many sites count a core as one CPU, however many threads it has.
  const bool counts_cores = boot.threads() == 1 && boot.cpus_in_all() <= machine_.cores.size();
  for (const cgroup::Core& core : machine_.cores) {
    if (counts_cores) {
      units_.push_back(core.cpus);
      continue;
    }
    for (const Cpu cpu : core.cpus.members()) units_.emplace_back().insert(cpu);
  }
}

CpuSet Quarters::cpus(const Allotment& allotment) const {
  CpuSet real;
  for (const Cpu cpu : load_bounds<Cpu>(allotment.cpus()).members()) {
    if (const std::size_t unit = boot_.cpus_before() + number(cpu); unit < units_.size()) {
      real |= units_[unit];
    }
  }
  return real;
}

std::vector<std::string> Quarters::furnish(const Allotment& allotment,
                                           const Premises& premises) const {
  std::vector<std::string> variables;
  if (boot_.has_gpus()) {
    std::vector<std::uint32_t> indexes;
    for (const GpuIndex gpu : load_bounds<GpuIndex>(allotment.gpus()).members()) {
      indexes.push_back(number(gpu));
    }
    const auto own_variable = [](std::string_view name) -> std::optional<std::string_view> {
      if (const char* value = std::getenv(std::string(name).c_str())) return value;
      return std::nullopt;
    };
    variables = cgroup::show_only(machine_, own_variable, indexes);
  }
  variables.push_back(fmt::format("{}={}", folder_variable, boot_.contact().folder()));
  const std::filesystem::path copy = premises.directory() / "contact";
  if (replace_file(copy, boot_.contact().SerializeAsString(), S_IRUSR)) {
    variables.push_back(fmt::format("{}={}", contact_variable, copy.native()));
  }
  return variables;
}

bool Quarters::has_own_gpu_lists() const {
  const wire::Setup& setup = boot_.contact().setup();
  const bool spans_machines = !boot_.contact().addresses().empty();
  return spans_machines && setup.srun().empty() &&
         (!setup.hosts().empty() || starts_tasks(boot_.tree()));
}

void Quarters::amend(ramify::wire::Plan& plan, const Allotment& allotment,
                     const Premises& premises) const {
  if (has_own_gpu_lists()) use_own_node_variables(*plan.mutable_environment());
  set_variables(*plan.mutable_environment(), furnish(allotment, premises));
  plan.mutable_heritage()->clear_cpus();  // They were those of another host, or of the whole job.
  store_bounds(cpus(allotment), *plan.mutable_heritage()->mutable_cpus());
  if (allotment.memory() > 0) plan.set_memory_limit(allotment.memory());
  if (units_.empty() && !plan.binding().lists().empty())
    plan.mutable_binding()->set_lists_may_not_fit(true);
}

}  // namespace ramify::cluster
