#include "launcher/controller/step_scheduler.h"

#include "base/host_list.h"
#include "sched/checker.h"

namespace ramify::controller {
namespace {

std::string component_name(const proto::Job& job, std::uint32_t offset) {
  return fmt::format("job {}+{}", client::label_of(job), offset);
}

// The job is a partition, and so is each of its components.
sched::Inventory inventory_of(const sched::Inventory& cluster, const proto::Job& job) {
  std::vector<sched::Node> nodes;
  std::vector<sched::Partition> partitions{
      {.name = "job " + client::label_of(job), .is_default = true}};
  for (int i = 0; i < job.request().components_size(); ++i)
    partitions.push_back({.name = component_name(job, i)});
  for (const proto::NodeAllocation& part : job.nodes()) {
    sched::Node& node = nodes.emplace_back(cluster[*cluster.find(part.name())]);
    const proto::ResourceSet& has = part.resources();
    node.total = {load_ranges<Cpu>(has.cpus()).size(), load_ranges<GpuIndex>(has.gpus()).size(),
                  has.memory() > 0 ? has.memory() : node.total.memory};
    node.threads = node.weight = 1;
    node.sockets = std::min(node.sockets, node.total.cores);
    partitions.front().hosts.push_back(node.name);
    if (partitions.size() > 1) partitions[1 + part.component()].hosts.push_back(node.name);
  }
  return sched::Inventory(std::move(nodes), std::move(partitions));
}

void keep_first_gpus(proto::ResourceSet& allotment, std::uint32_t count) {
  RangeSet<GpuIndex> kept;
  for (const GpuIndex gpu : load_ranges<GpuIndex>(allotment.gpus()).members()) {
    if (kept.size() < count) kept.insert(gpu);
  }
  allotment.clear_gpus();
  store_ranges(kept, *allotment.mutable_gpus());
}

// These were settled when the job started.
sched::Request without_job_options(sched::Request request) {
  request.clear_partition();
  request.clear_reservation();
  request.clear_time_limit_ms();
  request.clear_all_memory();
  return request;
}

}  // namespace

StepScheduler::StepScheduler(const sched::Inventory& cluster, proto::Job& job)
    : job_(job), inventory_(inventory_of(cluster, job)), pool_(inventory_) {
  for (const NodeId node : inventory_.all())
    pool_.set_resources(node, job.nodes(static_cast<int>(node)).resources());
  for (const proto::JobStep& step : job.steps()) account(step, &ResourcePool::take);
}

const proto::JobStep* StepScheduler::find(std::string_view token) const {
  const auto found = std::ranges::find(job_.steps(), token, &proto::JobStep::token);
  return found == job_.steps().end() ? nullptr : &*found;
}

Result<const proto::JobStep*> StepScheduler::start(const proto::StepRequest& request, Time now) {
  proto::JobStep step;
  step.set_token(request.token());
  step.set_name(request.program());
  step.set_started(client::store_time(now));
  step.set_holds_cpus(!request.overlaps());
  const Result<bool> placed = place(request, step);
  if (!placed) return fail(placed.error());
  if (!*placed) return nullptr;
  step.set_number(job_.next_step());
  job_.set_next_step(step.number() + 1);
  account(step, &ResourcePool::take);
  return &(*job_.add_steps() = std::move(step));
}

void StepScheduler::finish(std::string_view token) {
  const auto found = std::ranges::find(job_.steps(), token, &proto::JobStep::token);
  account(*found, &ResourcePool::release);
  job_.mutable_steps()->erase(found);
}

// What the step leaves unsaid is taken from the job.
Result<sched::ResolvedRequest> StepScheduler::resolve(sched::Request request) const {
  const auto offsets = static_cast<std::uint32_t>(job_.request().components_size());
  if (request.has_component() && request.component() >= offsets) {
    return fail("--het-group: job {} has {}", client::label_of(job_),
                offsets == 0 ? "no components" : fmt::format("components 0 to {}", offsets - 1));
  }
  const proto::Job job =
      request.has_component() ? client::components_of(job_)[request.component()] : job_;
  const std::string name = request.has_component() ? component_name(job_, request.component())
                                                   : "job " + client::label_of(job_);
  request.set_partition(name);
  const auto nodes = static_cast<std::uint32_t>(job.nodes().size());
  if (request.min_nodes() == 0 && request.required_hosts().empty()) {
    if (request.ranks() == 0 && request.ranks_per_node() == 0 && request.constraint().empty()) {
      for (const proto::NodeAllocation& part : job.nodes())
        request.set_ranks(request.ranks() + part.ranks());
    }
    request.set_min_nodes(1);
    request.set_max_nodes(nodes);
  }
  const auto inherit_if_it_fits = [&](void (sched::Request::*set)(std::uint32_t),
                                      std::uint32_t count) {
    sched::Request alike = request;
    (alike.*set)(count);
    if (count > 0 && sched::resolve_request(inventory_, alike)) request = std::move(alike);
  };
  if (request.gpus_per_rank() + request.gpus_per_node() == 0 && !request.no_gpus()) {
    inherit_if_it_fits(&sched::Request::set_gpus_per_rank, job.request().gpus_per_rank());
  }
  if (request.cpus_per_rank() == 0) {
    inherit_if_it_fits(&sched::Request::set_cpus_per_rank, job.request().cpus_per_rank());
  }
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

Result<bool> StepScheduler::place(const proto::StepRequest& request, proto::JobStep& step) const {
  const sched::Request wanted = without_job_options(request.request());
  if (wanted.ByteSizeLong() == 0) {
    *step.mutable_nodes() = job_.nodes();
    step.set_gpus_per_rank(job_.request().gpus_per_rank());
    return request.overlaps() || std::ranges::none_of(job_.steps(), &proto::JobStep::holds_cpus);
  }
  if (wanted.components().empty()) return place_component(wanted, request.overlaps(), step);

  bool all_fit = true;
  for (const sched::Request& component : wanted.components()) {
    Result<bool> placed = place_component(without_job_options(component), request.overlaps(), step);
    if (!placed) return placed;
    all_fit = all_fit && *placed;
  }
  return all_fit;
}

Result<bool> StepScheduler::place_component(const sched::Request& wanted, bool overlaps,
                                            proto::JobStep& step) const {
  const auto resolved = resolve(wanted);
  if (!resolved) return fail(resolved.error());
  const auto free = [&](NodeId node) {
    return overlaps ? inventory_[node].total : pool_.free(node);
  };
  const auto room = [&](NodeId node) {
    return resolved->per_node.capacity(inventory_[node], free(node));
  };
  const auto placement = sched::solve(inventory_, *resolved, {inventory_.all(), room});
  if (!placement) return false;
  if (const Status sound = sched::check_placement(inventory_, resolved->request, *placement, free);
      !sound) {
    return fail(sound.error());
  }

  // Where its nodes differ in this, only their parts tell.
  const sched::Request& shape = resolved->request;
  const bool is_alike = step.nodes().empty() || step.gpus_per_rank() == shape.gpus_per_rank();
  step.set_gpus_per_rank(is_alike ? shape.gpus_per_rank() : 0);
  const bool names_gpus = shape.gpus_per_rank() + shape.gpus_per_node() > 0;
  for (auto [node, ranks, resources] : *placement) {
    // Even a step that takes all the CPUs sees only as many GPUs as it names.
    if (shape.gpus_per_node() > 0)
      resources.gpus = std::max(shape.gpus_per_node(), ranks * shape.gpus_per_rank());
    proto::NodeAllocation& part = *step.add_nodes() = job_.nodes(static_cast<int>(node));
    part.set_ranks(ranks);
    const proto::ResourceSet own = pool_.choose(node, resources);
    if (step.holds_cpus()) *part.mutable_resources()->mutable_cpus() = own.cpus();
    part.set_gpus_per_rank(shape.gpus_per_rank());
    part.set_holds_gpus(step.holds_cpus() && names_gpus);
    if (part.holds_gpus()) {
      *part.mutable_resources()->mutable_gpus() = own.gpus();
    } else if (names_gpus || wanted.no_gpus()) {
      keep_first_gpus(*part.mutable_resources(), names_gpus ? resources.gpus : 0);
    }
    if (own.memory() > 0) part.mutable_resources()->set_memory(own.memory());
  }
  return true;
}

void StepScheduler::account(const proto::JobStep& step,
                            void (ResourcePool::*operation)(NodeId, const proto::ResourceSet&)) {
  for (const proto::NodeAllocation& part : step.nodes()) {
    proto::ResourceSet held;
    if (step.holds_cpus()) *held.mutable_cpus() = part.resources().cpus();
    if (step.holds_gpus() || part.holds_gpus()) *held.mutable_gpus() = part.resources().gpus();
    (pool_.*operation)(*inventory_.find(part.name()), held);
  }
}

}  // namespace ramify::controller
