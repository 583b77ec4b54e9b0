#include "launcher/agent/gpu_groups.h"

#include <ranges>

#include "base/environment.h"

namespace ramify::agent {
namespace {

// Virtual hosts draw on one machine's GPUs.
cgroup::affinity::HostSlice slice_among(const RankSet& members, const proto::LaunchPlan& plan,
                                        const pmi::LocalWorld& job) {
  const auto members_on = [&](HostId host) { return (members & job.layout.ranks_on(host)).size(); };
  if (!plan.tree().virtual_hosts() || plan.has_credential())
    return cgroup::affinity::HostSlice::whole(members_on(job.host));
  cgroup::affinity::HostSlice slice{.own = members_on(job.host), .total = members.size()};
  for (std::uint32_t host = 0; host < number(job.host); ++host)
    slice.before += members_on(HostId{host});
  return slice;
}

RankSet ranks_with_same_gpus(const cgroup::affinity::VariableLookup& lookup,
                             const proto::LaunchPlan& plan, const pmi::LocalWorld& job) {
  RankSet ranks;
  for (std::uint32_t program = 0; program < job.program_ends.size(); ++program) {
    if (!cgroup::affinity::see_the_same_gpus(lookup, program_variables(plan, program))) continue;
    ranks.insert({program == 0 ? 0 : job.program_ends[program - 1], job.program_ends[program]});
  }
  return ranks;
}

}  // namespace

cgroup::affinity::VariableLookup program_variables(const proto::LaunchPlan& plan,
                                                   std::uint32_t program) {
  return [&plan, &variables =
                     plan.programs(static_cast<int>(program)).variables()](std::string_view name) {
    const auto own = find_variable(std::views::reverse(variables), name);
    return own ? own : find_variable(plan.environment(), name);
  };
}

std::vector<cgroup::affinity::GpuGroup> gpu_groups_of(const proto::LaunchPlan& plan,
                                                      const pmi::LocalWorld& job) {
  std::vector<cgroup::affinity::GpuGroup> groups;
  if (plan.binding().gpus_per_rank() == 0 && plan.binding().gpu_lists().empty()) return groups;
  for (RankSet left = job.layout.ranks_on(job.host); !left.empty();) {
    const auto lookup = program_variables(plan, job.program_of(Rank{left.ranges().front().first}));
    const RankSet members = ranks_with_same_gpus(lookup, plan, job);
    cgroup::affinity::GpuGroup group{.lookup = lookup, .slice = slice_among(members, plan, job)};
    for (const Rank rank : (left & members).members())
      group.local_ranks.push_back(job.local_rank_of(rank));
    groups.push_back(std::move(group));
    left = left - members;
  }
  return groups;
}

}  // namespace ramify::agent
