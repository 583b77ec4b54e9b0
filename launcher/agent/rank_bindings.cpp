#include "launcher/agent/rank_bindings.h"

#include <utility>

namespace ramify::agent {

affinity::TopologyRequest topology_request(const affinity::VariableLookup& lookup, bool with_gpus) {
  return {.with_gpus = with_gpus,
          .xml_file = std::string(lookup("HWLOC_XMLFILE").value_or("")),
          .synthetic = std::string(lookup("HWLOC_SYNTHETIC").value_or("")),
          .describes_this_host = lookup("HWLOC_THISSYSTEM") == "1"};
}

Status RankBindings::compute(const HostPlan& plan, const Reporter& reporter) {
  const affinity::Binding& binding = plan.options().binding();
  const std::vector<Rank>& ranks = plan.world.local_ranks;
  map_.ranks.resize(ranks.size());
  std::vector<affinity::ProgramBinding> programs = plan.program_bindings();
  if (binding.ByteSizeLong() == 0 && programs.empty()) return {};

  std::vector<affinity::GpuGroup> gpu_groups = plan.gpu_groups();
  const affinity::VariableLookup lookup = plan.variables_of(ranks.front());
  auto found = affinity::Topology::discover(topology_request(lookup, !gpu_groups.empty()));
  if (!found) return fail(found.error());
  topology_ = std::move(*found);
  affinity::BindingInput input{.machine = affinity::Machine::of(*topology_),
                               .gpu_groups = std::move(gpu_groups),
                               .ranks = ranks,
                               .slice = plan.slice_of(plan.world.all_ranks()),
                               .programs = std::move(programs)};
  if (Status bound = bind(binding, input); !bound) return bound;

  const std::string drawing = binding.show() ? draw_bindings(input, map_) : "";
  const Rank first = plan.world.in_step(ranks.front());
  if (map_.why_unpinned)
    reporter.warn(first, "is not pinned, nor is any rank there: " + map_.why_unpinned->message);
  if (topology_->is_synthetic()) {
    if (keep_only_gpus()) {
      reporter.warn(first,
                    "is not really bound, since a variable describes the machine to hwloc. If "
                    "it describes this one, set HWLOC_THISSYSTEM=1");
    }
  } else if (binding.memory() != affinity::Binding::INHERITED) {
    if (const Status possible = affinity::check_memory_policies(); !possible)
      reporter.warn(first, "cannot have its memory bound: " + possible.error().message);
  }
  if (binding.show()) reporter.note(drawing);
  return {};
}

Status RankBindings::bind(const affinity::Binding& binding, affinity::BindingInput& input) {
  const bool is_synthetic = topology_->is_synthetic();
  input.allowed = affinity::cpus_of(input.machine.cores);
  if (!is_synthetic) input.allowed = input.allowed & current_cpus();

  // Virtual hosts whose ranks cannot fit need not queue for the claims to find that out.
  const bool may_fit = !binding.lists().empty() || input.slice.total <= input.allowed.size();
  const bool pins = affinity::asks_for_pinning(binding) || !input.programs.empty();
  if (pins && may_fit && !is_synthetic) {
    auto claims = affinity::CpuClaims::claim_free(input.allowed);
    if (!claims) return fail(claims.error());
    claims_ = std::move(*claims);
    input.taken = claims_.refused();
  }
  auto map = compute_bindings(binding, input);
  claims_.keep(map ? input.machine.whole_cores(map->pinned) : CpuSet());
  if (!map) return fail(map.error());
  map_ = std::move(*map);
  return {};
}

// Returns whether any CPUs or memory policy had to be dropped.
bool RankBindings::keep_only_gpus() {
  bool has_dropped = !std::exchange(map_.pinned, {}).empty();
  for (affinity::RankBinding& rank : map_.ranks) {
    has_dropped = has_dropped || !rank.memory_nodes.empty();
    rank = {.gpus = std::move(rank.gpus)};
  }
  return has_dropped;
}

Result<hwloc_topology*> RankBindings::topology() {
  if (topology_) return topology_->get();
  return affinity::Topology::discover({}).map(
      [&](affinity::Topology found) { return topology_.emplace(std::move(found)).get(); });
}

std::vector<CpuSet> RankBindings::cpus() const {
  std::vector<CpuSet> all(map_.ranks.size(), current_cpus());
  if (!map_.pinned.empty())
    std::ranges::transform(map_.ranks, all.begin(), &affinity::RankBinding::cpus);
  return all;
}

}  // namespace ramify::agent
