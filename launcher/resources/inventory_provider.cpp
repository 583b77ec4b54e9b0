// The provider for a configuration file, and for any other hosts that need the scheduler.

#include <unistd.h>

#include "launcher/client/inventory_loader.h"
#include "launcher/resources/provider.h"
#include "sched/checker.h"
#include "sched/pass.h"

namespace ramify::resources {
namespace {

Result<sched::Placement> place_on_idle_nodes(const sched::Inventory& inventory,
                                             const sched::ResolvedRequest& resolved,
                                             const std::string& file) {
  if (const Status admitted = sched::check_admission(resolved); !admitted)
    return fail(admitted.error());
  if (resolved.is_in_down_partition)
    return fail(ErrorCode::unsatisfiable, "the State of partition {} is not UP",
                resolved.partition->name);
  const sched::NodeSet in_service = inventory.in_service();
  const sched::SchedulerInput idle{.inventory = inventory,
                                   .now = client::wall_clock(),
                                   .unavailable = inventory.all() - in_service,
                                   .queue = {{.resolved = &resolved}}};
  sched::Decision decision = sched::schedule(idle, sched::PassMode::with_reasons).front();
  if (decision.reason != sched::Reason::none) {
    return fail(ErrorCode::unsatisfiable, "this needs nodes that {} has out of service: {}", file,
                inventory.fold(resolved.eligible - in_service));
  }
  const auto free = [&](sched::NodeId node) {
    return in_service.contains(node) ? std::optional(inventory[node].total) : std::nullopt;
  };
  return sched::check_placement(inventory, resolved.request, decision.placement, free).map([&] {
    return std::move(decision.placement);
  });
}

}  // namespace

Result<HeldAllocation> acquire_from_inventory(const proto::ClusterConfig& config,
                                              const Resources& wanted) {
  const auto inventory = client::load_inventory(config);
  if (!inventory) return fail(inventory.error());
  sched::Request request = wanted.request;
  sched::normalize_request(*inventory, request);
  const auto resolved = sched::resolve_request(*inventory, request);
  if (!resolved) return fail(ErrorCode::unsatisfiable, "{}", resolved.error().message);
  const auto placement = place_on_idle_nodes(*inventory, *resolved, config.file());
  if (!placement) return fail(placement.error());
  if (config.is_virtual() && placement->size() > spec::max_virtual_hosts)
    return fail("--virtual-hosts: one machine plays at most {} hosts", spec::max_virtual_hosts);

  // Slurm's variables and file name patterns describe a job, so one is made up.
  proto::Job job = submission_of(wanted).job();
  job.set_id(getpid());
  job.set_submitter(spec::current_user_name());
  job.set_partition(resolved->partition->name);
  *job.mutable_request() = resolved->request;
  spec::Allocation allocation{.is_virtual = config.is_virtual(),
                              .time_limit = resolved->run_limit()};
  for (const auto& [id, ranks, share, partition] : *placement) {
    const sched::Node& machine = (*inventory)[id];
    Node node{.name = machine.name,
              .slots = ranks,
              .address = machine.address,
              .cpus = resolved->per_node.usable_cpus(machine, ranks, share.cores),
              .gpus = share.gpus,
              .component = request.component()};
    if (request.memory_per_cpu() > 0 || request.memory_per_gpu() > 0)
      node.resources.set_memory(share.memory);
    allocation.nodes.push_back(node);
    proto::NodeAllocation& part = *job.add_nodes();
    part.set_name(node.name);
    part.set_ranks(ranks);
    store_ranges(CpuSet({0, node.cpus}), *part.mutable_resources()->mutable_cpus());

    node.cpus = machine.total.cores * machine.threads;
    node.slots = std::max(node.cpus, ranks);
    allocation.spawn_nodes.push_back(std::move(node));
  }
  return HeldAllocation{.allocation = std::move(allocation), .job = std::move(job)};
}

}  // namespace ramify::resources
