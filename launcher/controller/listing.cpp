#include "launcher/controller/listing.h"

namespace ramify::controller {

proto::Listing list_inventory(const sched::Inventory& inventory, const ResourcePool& pool) {
  proto::Listing listing;
  for (const NodeId id : inventory.in_file_order(inventory.all())) {
    const sched::Node& node = inventory[id];
    proto::Listing::Node& entry = *listing.add_nodes();
    entry.set_name(node.name);
    entry.set_address(node.address);
    entry.set_sockets(node.sockets);
    entry.set_cores(node.total.cores);
    entry.set_threads(node.threads);
    entry.set_free_cores(pool.free(id).cores);
    entry.set_gpus(node.total.gpus);
    entry.set_gpu_type(node.gpu_type);
    entry.set_weight(node.weight);
    entry.mutable_features()->Add(node.features.begin(), node.features.end());
    if (node.total.memory == sched::unlimited_memory) continue;
    entry.set_memory(node.total.memory);
    entry.set_free_memory(pool.free(id).memory);
  }
  for (const sched::Partition& partition : inventory.partitions()) {
    proto::Listing::Partition& entry = *listing.add_partitions();
    entry.set_name(partition.name);
    for (const NodeId id : inventory.in_file_order(partition.nodes))
      entry.add_nodes(inventory[id].position);
    entry.set_is_default(partition.is_default);
    entry.set_is_up(partition.is_up);
    entry.set_exclusive(partition.exclusive);
    entry.set_min_nodes(partition.min_nodes);
    entry.set_max_nodes(partition.max_nodes);
    entry.set_max_time_ms(partition.max_time.value_or(Duration()).count());
    entry.set_default_time_ms(partition.default_time.value_or(Duration()).count());
  }
  return listing;
}

proto::Listing by_component(proto::Listing listing, const proto::JobSelection& selection) {
  for (proto::Listing::Entry& whole : std::exchange(*listing.mutable_jobs(), {})) {
    const std::uint32_t first = whole.job().id();
    if (whole.job().request().components().empty()) {
      *listing.add_jobs() = std::move(whole);
      continue;
    }
    for (const proto::Job& component : client::components_of(whole.job())) {
      const auto names_component = [&](const std::string& name) {
        return name == std::to_string(first) || client::id_of_component(name) == component.id();
      };
      if (!selection.jobs().empty() && std::ranges::none_of(selection.jobs(), names_component))
        continue;
      proto::Listing::Entry& entry = *listing.add_jobs() = whole;
      *entry.mutable_job() = component;
      entry.clear_min_nodes();
      entry.mutable_component()->set_offset(component.id() - first);
      entry.mutable_component()->set_count(client::id_after(whole.job()) - first);
    }
  }
  return listing;
}

}  // namespace ramify::controller
