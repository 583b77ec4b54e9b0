#include "launcher/controller/node_table.h"

namespace ramify::controller {

NodeTable::NodeTable(const Inventory& inventory, std::span<const proto::NodeRecord> saved)
    : inventory_(inventory), entries_(inventory.size()), pool_(inventory) {
  for (const proto::NodeRecord& record : saved) {
    const auto node = inventory.find(record.name());
    if (!node) continue;
    (*this)[*node].record = record;
    if (record.incarnation().empty()) continue;
    (*this)[*node].state = NodeState::expected;
    (*this)[*node].record.set_has_been_up(true);
    expected_.insert(*node);
  }
  for (const NodeId node : inventory.all()) {
    const sched::Node& config = inventory[node];
    (*this)[node].record.set_name(config.name);
    if (!config.out_of_service.empty()) (*this)[node].reason = config.out_of_service;
    pool_.add_node(config, CpuSet({0, config.cpus()}) - config.reserved_cpus,
                   RangeSet<GpuIndex>({0, config.total.gpus}));
  }
}

proto::NodeRecord& NodeTable::edit(NodeId node) {
  unsaved_.insert(node);
  return (*this)[node].record;
}

void NodeTable::mark_up(NodeId node, std::string incarnation) {
  (*this)[node].state = NodeState::up;
  expected_.erase(node);
  edit(node).set_incarnation(std::move(incarnation));
  edit(node).set_has_been_up(true);
}

void NodeTable::mark_not_responding(NodeId node, std::string reason, Time now) {
  Entry& entry = (*this)[node];
  entry.state = NodeState::not_responding;
  entry.reason = std::move(reason);
  entry.stale_jobs.clear();
  expected_.erase(node);
  edit(node).set_reason_time(store_time(now));
}

void NodeTable::mark_down(NodeId node, std::string reason, Time now) {
  mark_not_responding(node, std::move(reason), now);
  (*this)[node].state = NodeState::down;
  edit(node).clear_incarnation();
}

void NodeTable::drain(NodeId node, std::string reason) {
  edit(node).set_drain_reason(std::move(reason));
}

void NodeTable::occupy(const Job& job) {
  for (int i = 0; const NodeAssignment& held : job.run.placement) {
    pool_.take(held.node, job.nodes()[i++].resources());
    (*this)[held.node].jobs.insert(job.id());
  }
}

void NodeTable::release(const Job& job) {
  for (int i = 0; const NodeAssignment& held : job.run.placement) {
    pool_.release(held.node, job.nodes()[i++].resources());
    (*this)[held.node].jobs.erase(job.id());
  }
}

bool NodeTable::is_full(NodeId node) const {
  const Entry& entry = (*this)[node];
  return entry.max_jobs > 0 && entry.jobs.size() >= entry.max_jobs;
}

NodeSet NodeTable::unavailable() const {
  return inventory_.all().where([&](NodeId node) { return outage(node).has_value(); });
}

std::optional<NodeTable::Outage> NodeTable::outage(NodeId node) const {
  const Entry& entry = (*this)[node];
  const std::string& drained = entry.record.drain_reason();
  const Upgrade upgrade = entry.software.upgrade;
  if (upgrade == Upgrade::under_way) return Outage{"upgrading", entry.software.reason};
  if (entry.state == NodeState::down || entry.state == NodeState::not_responding) {
    return Outage{entry.state == NodeState::down ? "down" : "not_responding",
                  entry.reason + (drained.empty() ? "" : "; drained: " + drained)};
  }
  if (entry.state == NodeState::expected)
    return Outage{"returning", "it has not yet reported to this controller"};
  if (!entry.stale_jobs.empty())
    return Outage{"returning", "it is ending the jobs that it had when it was lost"};
  if (!drained.empty()) return Outage{"drained", drained};
  if (is_full(node)) {
    return Outage{"full", fmt::format("its daemon has file descriptors for only {} jobs at once. "
                                      "Raise 'ulimit -Hn' there",
                                      entry.max_jobs)};
  }
  if (upgrade == Upgrade::none || (upgrade == Upgrade::when_idle && !entry.jobs.empty()))
    return std::nullopt;
  return Outage{upgrade == Upgrade::impossible ? "incompatible" : "upgrading",
                entry.software.reason};
}

std::vector<proto::NodeRecord> NodeTable::unsaved() const {
  std::vector<proto::NodeRecord> records;
  records.reserve(unsaved_.size());
  for (const NodeId node : unsaved_) records.push_back((*this)[node].record);
  return records;
}

}  // namespace ramify::controller
