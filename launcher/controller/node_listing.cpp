#include "launcher/controller/node_listing.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <string>
#include <vector>

#include "base/size.h"
#include "base/text.h"

namespace ramify::controller {
namespace {

// What the jobs on one node hold together. Jobs that share a CPU count it once.
struct HeldOnNode {
  CpuSet cpus;
  RangeSet<GpuIndex> gpus;
};

std::vector<HeldOnNode> held_by_node(const JobManager& manager) {
  std::vector<HeldOnNode> held(manager.inventory().size());
  for (const JobId id : manager.queue().running()) {
    const Job& job = *manager.queue().find(id);
    for (int i = 0; const NodeAssignment& assignment : job.run.placement) {
      const proto::ResourceSet& resources = job.record().nodes(i++).resources();
      held[number(assignment.node)].cpus |= load_ranges<Cpu>(resources.cpus());
      held[number(assignment.node)].gpus |= load_ranges<GpuIndex>(resources.gpus());
    }
  }
  return held;
}

// Gives all of the node's generic resources, such as "gpu:a100:2,fpga:1".
std::string format_gres(const sched::Node& node) {
  std::vector<std::string> items;
  if (node.total.gpus > 0) items.push_back(node.format_gpus());
  for (const auto& [name, amount] : node.gres) items.push_back(fmt::format("{}:{}", name, amount));
  return join(items, ",");
}

// Gives "gpu:a100:1(IDX:0),gpu:t4:0(IDX:N/A)", or "gpu:1" if the GPUs have no type.
std::string format_used_gpus(const sched::Node& node, const RangeSet<GpuIndex>& used) {
  if (node.total.gpus == 0) return "";
  if (node.gpu_types.empty() || node.gpu_types.front().type.empty())
    return fmt::format("gpu:{}", used.size());
  std::vector<std::string> items;
  for (std::uint32_t first = 0; const auto& [count, type] : node.gpu_types) {
    const RangeSet<GpuIndex> of_type = used & RangeSet<GpuIndex>({first, first + count});
    items.push_back(fmt::format("gpu:{}:{}(IDX:{})", type, of_type.size(),
                                of_type.empty() ? "N/A" : of_type.to_string()));
    first += count;
  }
  return join(items, ",");
}

proto::Listing::Node listed_hardware(const sched::Node& node, const HeldOnNode& held,
                                     std::uint64_t free_memory) {
  proto::Listing::Node entry;
  entry.set_name(node.name);
  entry.set_address(node.address);
  entry.set_boards(node.boards);
  entry.set_sockets(node.sockets);
  entry.set_cores(node.cores());
  entry.set_threads(node.threads);
  entry.set_hardware_threads(node.hardware_threads);
  entry.set_reserved_cores(node.reserved_cores);
  entry.set_reserved_cpus(node.reserved_cpus.to_string());
  const auto used_cores = static_cast<std::uint32_t>(held.cpus.size() / node.threads);
  entry.set_free_cores(node.total.cores - std::min(used_cores, node.total.cores));
  entry.set_gpus(node.total.gpus);
  entry.set_used_gpus(static_cast<std::uint32_t>(held.gpus.size()));
  entry.set_gres(format_gres(node));
  entry.set_gres_used(format_used_gpus(node, held.gpus));
  entry.set_weight(node.weight);
  entry.mutable_features()->Add(node.features.begin(), node.features.end());
  if (node.total.memory == sched::unlimited_memory) return entry;
  entry.set_memory(node.real_memory());
  entry.set_reserved_memory(node.reserved_memory);
  entry.set_free_memory(free_memory);
  return entry;
}

void add_service_state(proto::Listing::Node& entry, const JobManager& manager, NodeId id) {
  const NodeTable::Entry& node = manager.node_table()[id];
  const auto outage = manager.node_table().outage(id);
  if (outage) {
    entry.set_reason(outage->reason);
    entry.set_reason_time(node.record.reason_time());
  }
  const bool is_down =
      node.state == NodeState::down && node.software.upgrade != NodeTable::Upgrade::under_way;
  entry.set_is_down(is_down || !node.stale_jobs.empty());
  entry.set_is_lost(node.state == NodeState::not_responding ||
                    (is_down && manager.inventory()[id].out_of_service.empty()));
  // Slurm has no state of its own for a node that is kept back because of its version.
  entry.set_is_drained(
      !node.record.drain_reason().empty() ||
      (outage && (outage->state == "upgrading" || outage->state == "incompatible")));
  for (const sched::Reservation& each : manager.reservations().all()) {
    if (each.nodes.contains(id) && each.start <= manager.now()) entry.set_reservation(each.name);
  }
}

std::string format_job_defaults(const sched::Partition& partition) {
  std::vector<std::string> items;
  if (partition.cpus_per_gpu > 0)
    items.push_back(fmt::format("DefCpuPerGPU={}", partition.cpus_per_gpu));
  if (partition.memory_per_gpu > 0)
    items.push_back(fmt::format("DefMemPerGPU={}", partition.memory_per_gpu / mebibyte));
  return join(items, ",");
}

proto::Listing::Partition listed_partition(const Inventory& inventory,
                                           const sched::Partition& partition) {
  proto::Listing::Partition entry;
  entry.set_name(partition.name);
  for (const NodeId id : inventory.in_file_order(partition.nodes))
    entry.add_nodes(inventory[id].position);
  entry.set_is_default(partition.is_default);
  entry.set_is_hidden(partition.is_hidden);
  entry.set_state(std::string(partition.state_name()));
  entry.set_alternate(partition.alternate);
  entry.set_needs_reservation(partition.needs_reservation);
  entry.set_priority_tier(partition.priority_tier);
  entry.set_least_loaded(partition.selection.least_loaded);
  entry.set_oversubscribe(partition.format_oversubscribe());
  entry.set_jobs_per_core(partition.exclusive ? 0 : partition.jobs_per_core);
  entry.set_forces_sharing(partition.forces_sharing);
  entry.set_min_nodes(partition.min_nodes);
  entry.set_max_nodes(partition.max_nodes);
  entry.set_max_cpus_per_node(partition.max_cpus_per_node);
  entry.set_max_cpus_per_socket(partition.max_cpus_per_socket);
  entry.set_max_time_ms(partition.max_time.value_or(Duration()).count());
  entry.set_default_time_ms(partition.default_time.value_or(Duration()).count());
  if (partition.overtime)
    entry.set_overtime_minutes(
        std::chrono::ceil<std::chrono::minutes>(*partition.overtime).count());
  entry.set_memory_per_node(partition.memory_per_node);
  entry.set_memory_per_cpu(partition.memory_per_cpu);
  entry.set_max_memory_per_node(partition.max_memory_per_node);
  entry.set_max_memory_per_cpu(partition.max_memory_per_cpu);
  entry.set_job_defaults(format_job_defaults(partition));
  return entry;
}

void add_settings(proto::Listing& listing, const JobManager& manager) {
  const sched::ClusterSettings& cluster = manager.inventory().settings();
  auto& settings = *listing.mutable_settings();
  for (const auto& [key, value] : cluster.stated) settings[key] = value;
  if (cluster.stated.contains("SelectTypeParameters")) {
    for (char& c : settings["SelectTypeParameters"]) c = static_cast<char>(std::toupper(c));
  }
  const auto has_gpus = [](const proto::Listing::Node& node) { return node.gpus() > 0; };
  settings["GresTypes"] = std::ranges::any_of(listing.nodes(), has_gpus) ? "gpu" : "(null)";
  settings["JobRequeue"] = cluster.job_requeue ? "1" : "0";
  settings["MaxBatchRequeue"] = std::to_string(cluster.max_batch_requeue);
  settings["SlurmdTimeout"] = fmt::format("{} sec", cluster.slurmd_timeout.count());
  settings["MaxNodeCount"] = std::to_string(manager.inventory().size());
  settings["MinJobAge"] = fmt::format("{} sec", cluster.min_job_age.count());
  settings["NEXT_JOB_ID"] = std::to_string(manager.queue().next_id());
}

}  // namespace

proto::Listing list_nodes(const JobManager& manager, const NodeManager& daemons) {
  const Inventory& inventory = manager.inventory();
  const std::vector<HeldOnNode> held = held_by_node(manager);
  proto::Listing listing;
  for (const NodeId id : inventory.in_file_order(inventory.all())) {
    proto::Listing::Node& entry = *listing.add_nodes() = listed_hardware(
        inventory[id], held[number(id)], manager.node_table().pool().free(id).memory);
    add_service_state(entry, manager, id);
    if (!entry.is_down()) *entry.mutable_host() = daemons.host_status_of(id);
  }
  for (const sched::Partition& partition : inventory.partitions())
    *listing.add_partitions() = listed_partition(inventory, partition);
  for (const auto& [name, nodes, start, end] : manager.reservations().all()) {
    proto::Reservation& entry = *listing.add_reservations();
    entry.set_name(name);
    entry.set_hosts(inventory.fold(nodes));
    entry.set_start(store_time(start));
    entry.set_end(store_time(end));
  }
  add_settings(listing, manager);
  return listing;
}

}  // namespace ramify::controller
