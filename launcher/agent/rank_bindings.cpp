#include "launcher/agent/rank_bindings.h"

#include <numeric>

#include "cgroup/affinity/draw_bindings.h"
#include "launcher/agent/gpu_groups.h"

namespace ramify::agent {
namespace {

cgroup::affinity::TopologyRequest topology_request(const cgroup::affinity::Binding& binding,
                                                   const cgroup::affinity::VariableLookup& lookup) {
  return {.with_gpus = binding.gpus_per_rank() > 0 || !binding.gpu_lists().empty(),
          .xml_file = std::string(lookup("HWLOC_XMLFILE").value_or("")),
          .synthetic = std::string(lookup("HWLOC_SYNTHETIC").value_or("")),
          .describes_this_host = lookup("HWLOC_THISSYSTEM") == "1"};
}

cgroup::affinity::HostSlice slice_of(const proto::LaunchPlan& plan, const pmi::LocalWorld& job) {
  const auto own = static_cast<std::uint32_t>(job.local_ranks.size());
  if (!plan.tree().virtual_hosts() || plan.has_credential())
    return cgroup::affinity::HostSlice::whole(own);
  const auto counts = job.layout.counts();
  return {std::reduce(counts.begin(), counts.begin() + number(job.host)), own, job.size()};
}

}  // namespace

RankBindings::RankBindings(std::size_t ranks)
    : bound_{.ranks = std::vector<cgroup::affinity::RankBinding>(ranks)} {}

Result<hwloc_topology*> RankBindings::topology() {
  if (topology_) return topology_->get();
  return cgroup::affinity::Topology::discover({}).map(
      [&](cgroup::affinity::Topology found) { return topology_.emplace(std::move(found)).get(); });
}

Result<RankBindings> RankBindings::compute(const cgroup::affinity::Binding& binding,
                                           const proto::LaunchPlan& plan,
                                           const pmi::LocalWorld& job) {
  RankBindings bindings(job.local_ranks.size());
  if (binding.ByteSizeLong() == 0) return bindings;
  const cgroup::affinity::VariableLookup lookup =
      program_variables(plan, job.program_of(job.local_ranks.front()));
  auto topology = cgroup::affinity::Topology::discover(topology_request(binding, lookup));
  if (!topology) return fail(topology.error());
  bindings.topology_ = std::move(*topology);

  return bindings
      .bind(binding, {.machine = cgroup::affinity::Machine::of(*bindings.topology_),
                      .gpu_groups = gpu_groups_of(plan, job),
                      .ranks = job.local_ranks,
                      .slice = slice_of(plan, job)})
      .map([&] { return std::move(bindings); });
}

Status RankBindings::bind(const cgroup::affinity::Binding& binding,
                          cgroup::affinity::BindingInput input) {
  const bool is_synthetic = topology_->is_synthetic();
  input.allowed = cgroup::affinity::cpus_of(input.machine.cores);
  if (!is_synthetic) input.allowed = input.allowed & allowed_;

  // A crowd of virtual hosts need not queue to learn that it does not fit.
  const bool may_fit = !binding.lists().empty() || input.slice.total <= input.allowed.size();
  if (cgroup::affinity::asks_for_pinning(binding) && may_fit && !is_synthetic) {
    auto claims = cgroup::affinity::CpuClaims::claim_free(input.allowed);
    if (!claims) return fail(claims.error());
    claims_ = std::move(*claims);
    input.taken = claims_.refused();
  }
  auto bound = cgroup::affinity::compute_bindings(binding, input);
  if (!bound) return fail(bound.error());
  bound_ = std::move(*bound);
  claims_.keep(input.machine.whole_cores(bound_.pinned));

  if (binding.show()) drawing_ = cgroup::affinity::draw_bindings(input, bound_);
  if (bound_.why_unpinned) {
    warnings_.push_back("is not pinned, nor is any rank there: " + bound_.why_unpinned->message);
  }
  if (is_synthetic) {
    keep_only_gpus();
  } else if (binding.memory() != cgroup::affinity::Binding::INHERITED) {
    if (const Status possible = cgroup::affinity::check_memory_policies(); !possible) {
      warnings_.push_back("cannot have its memory bound: " + possible.error().message);
    }
  }
  return {};
}

// A stray variable must not cost a job its binding unnoticed.
void RankBindings::keep_only_gpus() {
  bool is_loss = !std::exchange(bound_.pinned, {}).empty();
  for (cgroup::affinity::RankBinding& seat : bound_.ranks) {
    is_loss = is_loss || !seat.memory.nodes.empty();
    seat = {.gpus = std::move(seat.gpus)};
  }
  if (!is_loss) return;
  warnings_.emplace_back(
      "is bound only on paper, since a variable describes the machine to hwloc. If it describes "
      "this one, set HWLOC_THISSYSTEM=1");
}

std::vector<CpuSet> RankBindings::cpus() const {
  std::vector<CpuSet> all;
  all.reserve(bound_.ranks.size());
  for (const cgroup::affinity::RankBinding& seat : bound_.ranks) {
    all.push_back(seat.cpus.empty() ? allowed_ : seat.cpus);
  }
  return all;
}

}  // namespace ramify::agent
