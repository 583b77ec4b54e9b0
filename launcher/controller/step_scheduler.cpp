#include "launcher/controller/step_scheduler.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/layout.h"
#include "launcher/spec/request_fields.h"
#include "sched/checker.h"

namespace ramify::controller {
namespace {

std::string component_name(const proto::Job& job, std::uint32_t offset) {
  return fmt::format("job {}+{}", label_of(job), offset);
}

// The job is a partition, and so is each of its components.
Inventory inventory_of(const Inventory& cluster, const proto::Job& job) {
  std::vector<sched::Node> nodes;
  std::vector<sched::Partition> partitions{
      {.name = "job " + label_of(job), .is_default = true, .is_job = true}};
  for (int i = 0; i < job.request().components_size(); ++i)
    partitions.push_back({.name = component_name(job, i), .is_job = true});
  if (const auto own = cluster.partition(job.partition())) {
    for (sched::Partition& partition : partitions)
      partition.selection.packs = (*own)->selection.packs;
  }
  for (const NodeAllocation& held : job.nodes()) {
    sched::Node& node = nodes.emplace_back(cluster[*cluster.find(held.name())]);
    const ResourceSet& has = held.resources();
    const auto gpus = load_ranges<GpuIndex>(has.gpus());
    node.total = {client::cpus_of(held), gpus.size(),
                  has.memory() > 0 ? has.memory() : node.total.memory,
                  node.total.gpu_ids & sched::mask_of(gpus)};
    node.reserved_cores = 0;
    node.unreserved_cores.clear();
    node.threads = node.weight = 1;
    node.sockets = std::min(node.sockets, node.total.cores);
    partitions.front().hosts.push_back(node.name);
    if (partitions.size() > 1) partitions[1 + held.component()].hosts.push_back(node.name);
  }
  return Inventory(std::move(nodes), std::move(partitions));
}

// A step's share of a node starts as a copy of its job's.
NodeAllocation without_usage(NodeAllocation node) {
  node.clear_usage();
  node.clear_batch_usage();
  node.clear_extern_usage();
  return node;
}

// These options were applied when the job started.
sched::Request without_job_options(sched::Request request) {
  request.clear_partition();
  request.clear_reservation();
  request.clear_time_limit_ms();
  request.clear_all_memory();
  request.clear_shares();
  return request;
}

// Whether a step asks for as many GPUs in total as its job has, and those are unevenly spread.
bool names_all_gpus(const sched::Request& request, const proto::Job& job) {
  const auto total_gpus = [](const sched::Request& any) {
    return any.min_nodes() * any.gpus_per_node() - any.nodes_with_fewer_gpus();
  };
  return request.nodes_with_fewer_gpus() > 0 && job.request().nodes_with_fewer_gpus() > 0 &&
         total_gpus(request) == total_gpus(job.request());
}

std::uint32_t ranks_of(const proto::Job& job) {
  std::uint32_t ranks = 0;
  for (const NodeAllocation& held : job.nodes()) ranks += held.ranks();
  return ranks;
}

// A step that names no nodes may use any number of its job's, and by default has all of its ranks.
void size_by_job(sched::Request& request, spec::SpareTerms& terms, const proto::Job& job) {
  if (request.ranks() == 0 && request.ranks_per_node() == 0 && request.constraint().empty()) {
    request.set_ranks(ranks_of(job));
    terms.inherits_ranks = true;
  }
  request.set_min_nodes(1);
  request.set_max_nodes(job.nodes_size());
  terms.inherits_nodes = true;
}

// The variables from which a step inherits its size still describe the job as it started.
void leave_out_lost_nodes(sched::Request& request, spec::SpareTerms terms, const proto::Job& job) {
  const auto left = static_cast<std::uint32_t>(job.nodes_size());
  if (job.lost_nodes().empty() || !terms.inherits_nodes || request.max_nodes() <= left) return;
  // An overcommitted job has more ranks than its record says, so only their share is known.
  const std::uint32_t share = divide_up(request.ranks(), request.max_nodes()) * left;
  if (terms.inherits_ranks)
    request.set_ranks(std::min(request.ranks(), request.oversubscribe() ? share : ranks_of(job)));
  request.set_min_nodes(std::min(request.min_nodes(), left));
  request.set_max_nodes(left);
}

}  // namespace

StepScheduler::StepScheduler(const Inventory& cluster, const proto::Job& job,
                             const RunningSteps& steps)
    : job_(job), inventory_(inventory_of(cluster, job)), pool_(inventory_) {
  for (const NodeAllocation& held : job.nodes()) {
    pool_.add_node(cluster[*cluster.find(held.name())], load_ranges<Cpu>(held.resources().cpus()),
                   load_ranges<GpuIndex>(held.resources().gpus()));
  }
  all_cpus_ = pool_.free_cpus();
  for (const auto& [step_number, step] : steps) take(step);
}

// What the step does not state is taken from the job.
Result<ResolvedRequest> StepScheduler::resolve(sched::Request request,
                                               spec::SpareTerms terms) const {
  const auto offsets = static_cast<std::uint32_t>(job_.request().components_size());
  if (request.has_component() && request.component() >= offsets) {
    return fail("--het-group: job {} has {}", label_of(job_),
                offsets == 0 ? "no components" : fmt::format("components 0 to {}", offsets - 1));
  }
  const proto::Job job =
      request.has_component() ? client::components_of(job_)[request.component()] : job_;
  const std::string name =
      request.has_component() ? component_name(job_, request.component()) : "job " + label_of(job_);
  request.set_partition(name);
  if (names_all_gpus(request, job)) {
    request.clear_gpus_per_node();
    request.clear_nodes_with_fewer_gpus();
    request.clear_memory_per_gpu();
  }
  leave_out_lost_nodes(request, terms, job);
  if (request.min_nodes() == 0 && request.required_hosts().empty())
    size_by_job(request, terms, job);
  auto widened = spec::with_spares(std::move(request), terms, job.nodes_size());
  if (!widened) return fail(widened.error());
  request = std::move(*widened);
  const auto inherit_if_it_fits = [&](auto set, std::uint32_t count) {
    sched::Request alike = request;
    (alike.*set)(count);
    if (count > 0 && sched::resolve_request(inventory_, alike)) request = std::move(alike);
  };
  if (request.gpus_per_rank() + request.gpus_per_node() == 0 && !request.no_gpus())
    inherit_if_it_fits(&sched::Request::set_gpus_per_rank, job.request().gpus_per_rank());
  if (request.cpus_per_rank() == 0)
    inherit_if_it_fits(&sched::Request::set_cpus_per_rank, job.request().cpus_per_rank());
  for (const std::string& host :
       expand_hosts(request.required_hosts()).value_or(std::vector<std::string>())) {
    const auto node = inventory_.find(host);
    if (node && (!request.has_component() ||
                 job_.nodes(static_cast<int>(*node)).component() == request.component()))
      continue;
    return fail("--nodelist: {} has {}, and not {}", name, client::hosts_of(job.nodes()), host);
  }
  return sched::resolve_request(inventory_, request);
}

Result<std::optional<JobStep>> StepScheduler::place(const proto::StepRequest& request) const {
  JobStep step;
  step.set_holds_cpus(!request.overlaps() && !request.dry_run());
  const sched::Request wanted = without_job_options(request.request());
  if (spec::sets_only(wanted, {})) {
    if (step.holds_cpus() && !is_idle()) return std::nullopt;
    for (const NodeAllocation& held : job_.nodes()) {
      NodeAllocation& node = *step.add_nodes() = without_usage(held);
      node.mutable_resources()->set_gpus_per_rank(job_.request().gpus_per_rank());
    }
    return step;
  }
  const spec::SpareTerms terms{request.spares(), request.inherits_nodes(),
                               request.inherits_ranks()};
  bool all_fit = true;
  for (int i = 0; i < std::max(wanted.components_size(), 1); ++i) {
    const Result<bool> placed = place_component(
        wanted.components().empty() ? wanted : without_job_options(wanted.components(i)), terms,
        step);
    if (!placed) return fail(placed.error());
    all_fit = all_fit && *placed;
  }
  return all_fit ? std::optional(step) : std::nullopt;
}

Result<bool> StepScheduler::place_component(const sched::Request& wanted, spec::SpareTerms terms,
                                            JobStep& step) const {
  const auto resolved = resolve(wanted, terms);
  if (!resolved) return fail(resolved.error());
  const sched::NodeRequirement& per_node = resolved->per_node;
  const auto free = [&](NodeId node) {
    return step.holds_cpus() ? pool_.free(node) : inventory_[node].total;
  };
  const auto room = [&](NodeId node) {
    return step.holds_cpus()
               ? per_node.capacity(inventory_[node], free(node), pool_.free_cores(node))
               : per_node.capacity(inventory_[node], free(node));
  };
  const auto placement = sched::solve(inventory_, *resolved, {inventory_.all(), room});
  // resolve() has checked the counts, so only the sockets can rule out an idle job.
  if (!placement && is_idle()) {
    return fail(ErrorCode::unsatisfiable,
                "--ntasks-per-socket: job {} has too few CPUs in some of its sockets. Give that "
                "option to the job too",
                label_of(job_));
  }
  if (!placement) return false;
  const Status valid = sched::check_placement(inventory_, resolved->request, *placement, free);
  if (!valid) return fail(valid.error());

  const sched::Request& request = resolved->request;
  const bool names_gpus = request.gpus_per_rank() + request.gpus_per_node() > 0;
  const std::uint32_t unless_named = wanted.no_gpus() ? 0 : UINT32_MAX;
  for (std::size_t later_nodes = placement->size(); NodeAssignment assignment : *placement) {
    --later_nodes;
    // Even a step that takes all the CPUs sees only as many GPUs as it names.
    std::uint32_t& gpus = assignment.resources.gpus;
    if (request.gpus_per_node() > 0) {
      gpus = per_node.gpus_for(assignment.ranks, later_nodes);
      assignment.resources.gpu_ids = 0;
    }
    NodeAllocation& node = *step.add_nodes() =
        without_usage(job_.nodes(static_cast<int>(assignment.node)));
    node.set_ranks(assignment.ranks);
    node.set_holds_gpus(step.holds_cpus() && names_gpus);
    ResourceSet own = pool_.choose(assignment, per_node);
    const ResourceSet& of_job = node.resources();
    if (!step.holds_cpus()) *own.mutable_cpus() = of_job.cpus();
    if (!node.holds_gpus()) {
      const std::uint32_t visible = names_gpus ? gpus : unless_named;
      own.clear_gpus();
      store_ranges(choose_gpus(inventory_[assignment.node], per_node, visible,
                               load_ranges<GpuIndex>(of_job.gpus())),
                   *own.mutable_gpus());
    }
    if (own.memory() == 0) own.set_memory(of_job.memory());
    own.set_gpus_per_rank(request.gpus_per_rank());
    *node.mutable_resources() = std::move(own);
  }
  return true;
}

ResourceSet StepScheduler::grow(JobStep& step, const std::string& node_name, std::uint32_t cpus) {
  const auto id = inventory_.find(node_name);
  if (!id) return {};
  NodeAllocation node = without_usage(job_.nodes(static_cast<int>(*id)));
  if (!step.holds_cpus()) return node.resources();
  const auto own = std::ranges::find(*step.mutable_nodes(), node.name(), &NodeAllocation::name);
  const bool is_new = own == step.mutable_nodes()->end();
  CpuSet held = is_new ? CpuSet() : load_ranges<Cpu>(own->resources().cpus());
  held |= pool_.lowest_free_cpus(*id, cpus - std::min(cpus, held.size()));
  if (held.empty()) return {};
  node.clear_ranks();
  ResourceSet& resources = *(is_new ? *step.add_nodes() = node : *own).mutable_resources();
  resources.clear_cpus();
  store_ranges(held, *resources.mutable_cpus());
  take(step);
  return resources;
}

void StepScheduler::account(const JobStep& step,
                            void (ResourcePool::*operation)(NodeId, const ResourceSet&)) {
  for (const NodeAllocation& node : step.nodes()) {
    ResourceSet held;
    if (step.holds_cpus()) *held.mutable_cpus() = node.resources().cpus();
    if (step.holds_gpus() || node.holds_gpus()) *held.mutable_gpus() = node.resources().gpus();
    (pool_.*operation)(*inventory_.find(node.name()), held);
  }
}

}  // namespace ramify::controller
