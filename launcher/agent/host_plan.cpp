#include "launcher/agent/host_plan.h"

#include <algorithm>
#include <ranges>

#include "base/environment.h"
#include "launcher/spec/enclosing_job.h"
#include "launcher/spec/interactive.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/plan.h"

namespace ramify::agent {

HostPlan::HostPlan(proto::LaunchPlan plan, HostId host_in_step, std::optional<LocalResources> local)
    : launch(std::move(plan)), host(host_in_step), world{pmi::World::decode(launch.world())} {
  world.host = world.in_world(host);
  world.local_ranks = world.layout.ranks_on(world.host).members();
  if (launch.has_parent()) world.parent = launch.parent();
  world.hides_universe_size = options().universe_size().is_for_pmix_only();

  if (!local && has_resources_from_manager(launch, host))
    local = LocalResources{.has_own_gpu_lists = true};
  if (local) {
    has_usage_file = local->has_usage_file;
    launch.mutable_attributes()->clear_cpus();
    store_ranges(local->cpus, *launch.mutable_attributes()->mutable_cpus());
    if (local->has_own_gpu_lists) spec::apply_node_variables(*launch.mutable_environment());
    set_variables(*launch.mutable_environment(), local->variables);
    if (!local->slurm_tasks.empty())
      spec::apply_task_changes(launch, local->exported_digests, local->slurm_tasks);
  }
  set_variables(
      *launch.mutable_environment(),
      std::vector<std::string>(granted().variables().begin(), granted().variables().end()));

  proto::Binding& binding = *launch.mutable_options()->mutable_binding();
  if (const auto& own = program_of(world.local_ranks.front()).options(); own.has_binding())
    binding = own.binding();
  if (granted().has_binding() && !world.parent) {
    binding = affinity::with_cpus_of(binding, granted().binding());
    for (auto& program : *launch.mutable_programs()) program.mutable_options()->clear_binding();
  }
  if (local && !local->rank_cpus.empty()) {
    binding.set_lists_repeat(true);
    for (const CpuSet& cpus : local->rank_cpus)
      store_ranges(cpus, *binding.add_lists()->mutable_bounds());
  }
  if (local && local->has_virtual_cpus && !binding.lists().empty())
    binding.set_lists_may_not_fit(true);
  if (binding.uses_granted_gpus() && binding.gpus_per_rank() == 0 && binding.gpu_lists().empty())
    binding.set_gpus_per_rank(granted().resources().gpus_per_rank());
  binding.clear_uses_granted_gpus();
}

const proto::LaunchPlan::Host& HostPlan::granted() const { return spec::host_in(launch, host); }

std::string HostPlan::job_id() const { return spec::job_id_of(launch); }

bool HostPlan::reads_input(Rank rank) const {
  if (options().input() == proto::RankOptions::ALL_RANKS && !options().input_ranks().empty())
    return load_ranges<Rank>(options().input_ranks()).contains(rank);
  return options().input() == proto::RankOptions::ALL_RANKS ||
         (options().input() == proto::RankOptions::ONE_RANK &&
          rank == Rank{options().input_rank()});
}

bool HostPlan::is_interactive(Rank rank) const {
  const auto& command = program_of(rank).command();
  return has_terminal(rank) ||
         spec::is_interactive_shell(std::vector<std::string>(command.begin(), command.end()));
}

// A rank takes two pipes for output, a PMI socket and a PMIx connection.
std::size_t HostPlan::descriptors_needed(std::size_t children) const {
  const auto readers =
      std::ranges::count_if(world.local_ranks, [&](Rank rank) { return reads_input(rank); });
  return 4 * world.local_ranks.size() + readers + 3 * children + 32;
}

bool HostPlan::oversubscribes(std::size_t cpus) const {
  const std::size_t own = launch.tree().virtual_hosts() ? world.size() : world.local_ranks.size();
  return launch.other_ranks() + own > cpus;
}

affinity::HostSlice HostPlan::slice_of(const RankSet& members) const {
  const auto members_on = [&](HostId any) { return (members & world.layout.ranks_on(any)).size(); };
  if (!launch.tree().virtual_hosts() || launch.has_credential())
    return affinity::HostSlice::whole(members_on(world.host));
  affinity::HostSlice slice{.own = members_on(world.host), .total = members.size()};
  for (std::uint32_t i = 0; i < number(world.host); ++i) slice.before += members_on(HostId{i});
  return slice;
}

affinity::VariableLookup HostPlan::variables_of(Rank rank) const {
  return [this, &variables = program_of(rank).variables()](std::string_view name) {
    const auto own = find_variable(std::views::reverse(variables), name);
    return own ? own : find_variable(launch.environment(), name);
  };
}

std::vector<affinity::ProgramBinding> HostPlan::program_bindings() const {
  std::vector<affinity::ProgramBinding> programs;
  if (launch.programs_size() == 1) return programs;
  bool is_any_pinned = false;
  for (const Rank rank : world.local_ranks) {
    const proto::ProgramOptions& own = program_of(rank).options();
    const proto::Binding& binding = own.has_binding() ? own.binding() : options().binding();
    is_any_pinned = is_any_pinned || affinity::asks_for_pinning(binding);
    if (programs.empty() ||
        programs.back().binding->SerializeAsString() != binding.SerializeAsString())
      programs.push_back({&binding, 0});
    ++programs.back().ranks;
  }
  if (programs.size() == 1 || !is_any_pinned) programs.clear();
  return programs;
}

std::vector<affinity::GpuGroup> HostPlan::gpu_groups() const {
  std::vector<affinity::GpuGroup> groups;
  if (options().binding().gpus_per_rank() == 0 && options().binding().gpu_lists().empty())
    return groups;
  for (RankSet left = world.layout.ranks_on(world.host); !left.empty();) {
    affinity::GpuGroup group{.lookup = variables_of(Rank{left.ranges().front().first})};
    RankSet members;
    for (std::uint32_t first = 0; const std::uint32_t end : world.program_ends) {
      if (first < end && affinity::see_the_same_gpus(group.lookup, variables_of(Rank{first})))
        members.insert({first, end});
      first = end;
    }
    group.slice = slice_of(members);
    for (const Rank rank : (left & members).members())
      group.local_ranks.push_back(world.local_rank_of(rank));
    groups.push_back(std::move(group));
    left = left - members;
  }
  return groups;
}

bool is_on_launchers_machine(const proto::LaunchPlan& plan, HostId host) {
  return plan.tree().virtual_hosts() ||
         load_ranges<HostId>(plan.tree().launcher_hosts()).contains(host);
}

bool has_resources_from_manager(const proto::LaunchPlan& plan, HostId host) {
  if (plan.has_credential() || is_on_launchers_machine(plan, host)) return false;
  const std::vector<std::string> environment(plan.environment().begin(), plan.environment().end());
  return spec::starts_tasks(plan.tree()) || spec::is_in_managers_job(environment);
}

}  // namespace ramify::agent
