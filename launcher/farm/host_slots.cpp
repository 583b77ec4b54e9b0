#include "launcher/farm/host_slots.h"

#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
#include "base/os/process_attributes.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::farm {
namespace {

namespace affinity = cgroup::affinity;

affinity::VariableLookup lookup_in(const agent::HostPlan& plan) {
  return plan.variables_of(plan.world.local_ranks.front());
}

// Returns 0 if no job limits the memory.
std::uint64_t granted_memory(const agent::HostPlan& plan) {
  if (!plan.launch.credential().via_slurm_proxy()) return plan.granted().resources().memory();
  const auto size_in = [&](std::string_view name) {
    return parse_size(lookup_in(plan)(name).value_or("")).value_or(0);
  };
  const std::uint64_t per_node = size_in("SLURM_MEM_PER_NODE");
  return per_node > 0 ? per_node : size_in("SLURM_MEM_PER_CPU") * plan.granted().cpus();
}

// The plan of a step that has a rank in each slot. Its bindings are those of the slots.
agent::HostPlan with_ranks_in_slots(agent::HostPlan plan, std::uint32_t slots) {
  pmi::LocalWorld& world = plan.world;
  world.layout = Layout({{.runs = {{{0, world.layout.host_count()}, slots}}, .repeats = 1}});
  world.program_ends = {world.size()};
  world.local_ranks = world.layout.ranks_on(world.host).members();
  return plan;
}

// A change is NAME=VALUE, or NAME alone, which unsets the variable.
void apply_changes(std::vector<std::string>& environment, const auto& changes) {
  for (const std::string& change : changes) {
    const std::string_view name = variable_name(change);
    std::erase_if(environment, [&](std::string_view any) { return variable_name(any) == name; });
    if (name != change) environment.push_back(change);
  }
}

}  // namespace

Result<std::uint32_t> count_slots(const HostCapacity& host, const proto::FarmSettings& settings) {
  const std::uint32_t cpus_per_rank = std::max(settings.cpus_per_rank(), 1U);
  std::uint64_t slots = host.cpus / cpus_per_rank;
  if (!host.are_cpus_stated || settings.oversubscribes())
    slots = std::max<std::uint64_t>(slots, settings.min_slots());
  if (settings.slots_per_host() > 0) slots = settings.slots_per_host();
  if (slots == 0) {
    return fail("a rank takes {}, but the farm has {} there. Lower -c, or use --oversubscribe",
                count_of(cpus_per_rank, "CPU"), host.cpus);
  }
  const std::uint64_t memory = settings.memory_per_rank();
  if (memory > host.memory) {
    return fail("a rank takes {} of memory, but the farm has {} there. Lower --mem",
                format_size(memory), format_size(host.memory));
  }
  if (memory > 0) slots = std::min(slots, host.memory / memory);
  if (host.gpus_per_rank > host.gpus) {
    return fail(
        "a rank takes {}, but the farm has {} there. If some were not found, list them in "
        "CUDA_VISIBLE_DEVICES or the like",
        count_of(host.gpus_per_rank, "GPU"), host.gpus);
  }
  if (host.gpus_per_rank > 0)
    slots = std::min<std::uint64_t>(slots, host.gpus / host.gpus_per_rank);
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(slots, max_ranks_per_host));
}

Status HostSlots::prepare(const agent::Reporter& reporter) {
  const auto slots =
      measure().and_then([&](const HostCapacity& host) { return count_slots(host, settings_); });
  if (!slots) return fail(slots.error());
  size_ = *slots;
  const agent::HostPlan full = with_ranks_in_slots(plan_, size_);
  if (Status bound = bindings_.compute(full, reporter); !bound) return bound;

  const std::size_t needed =
      full.descriptors_needed(plan_.launch.tree().fanout()) + bindings_.descriptors();
  if (const rlim_t limit = os::raise_descriptor_limit(); needed > limit) {
    return fail(
        "it takes {} descriptors to serve {}, but the hard limit is {}. Raise 'ulimit -Hn' "
        "there, or lower --ranks-per-node",
        needed, count_of(size_, "slot"), limit);
  }
  return {};
}

// Virtual hosts get equal parts of whatever their allocation does not state.
Result<HostCapacity> HostSlots::measure() {
  const std::uint32_t sharers = plan_.slice_of(plan_.world.all_ranks()).total;
  const proto::LaunchPlan::Host& granted = plan_.granted();
  HostCapacity host{.cpus = granted.cpus(),
                    .are_cpus_stated = granted.cpus() > 0,
                    .memory = granted_memory(plan_),
                    .gpus_per_rank = plan_.options().binding().gpus_per_rank()};
  if (host.cpus == 0) host.cpus = current_cpus().size() / sharers;
  const std::uint64_t physical = sysconf(_SC_PHYS_PAGES) * getpagesize();
  if (host.memory == 0) host.memory = physical / sharers;
  if (!plan_.launch.tree().virtual_hosts()) host.memory = std::min(host.memory, physical);
  if (host.gpus_per_rank == 0) return host;

  const affinity::VariableLookup lookup = lookup_in(plan_);
  const auto topology = affinity::Topology::discover(agent::topology_request(lookup, true));
  if (!topology) return fail(topology.error());
  machine_ = affinity::Machine::of(*topology);
  host.gpus = affinity::count_gpus(machine_, lookup) / sharers;
  return host;
}

std::vector<std::string> HostSlots::environment_of(const SlotSet& slots) const {
  const proto::LaunchPlan& launch = plan_.launch;
  std::vector<std::string> environment(launch.environment().begin(), launch.environment().end());
  apply_changes(environment, launch.programs(0).variables());

  std::vector<affinity::GpuBinding> gpus;
  for (const Slot slot : slots.members()) gpus.push_back(binding_of(slot).gpus);
  const std::vector<std::string> visible =
      gpus.front().names.empty() ? std::vector<std::string>()
                                 : affinity::join_gpus(machine_, lookup_in(plan_), gpus).variables;
  apply_changes(environment, spec::changes_for_rank(launch, slots.ranges().front().first, visible));
  apply_changes(environment, visible);
  return environment;
}

}  // namespace ramify::farm
