#include "launcher/controller/node_table.h"

namespace ramify::controller {

NodeTable::NodeTable(const sched::Inventory& inventory, std::span<const proto::NodeRecord> saved)
    : inventory_(inventory), entries_(inventory.size()) {
  for (const proto::NodeRecord& record : saved) {
    const auto node = inventory.find(record.name());
    if (!node) continue;
    (*this)[*node].record = record;
    if (!record.incarnation().empty()) set_presence(*node, NodeState::expected);
  }
  for (const sched::NodeId node : inventory.all()) {
    (*this)[node].record.set_name(inventory[node].name);
    if (const std::string& why = inventory[node].out_of_service; !why.empty())
      (*this)[node].down_reason = why;
  }
}

void NodeTable::set_presence(sched::NodeId node, NodeState state) {
  if (std::exchange((*this)[node].state, state) == NodeState::expected) --expected_;
  if (state == NodeState::expected) ++expected_;
}

void NodeTable::mark_up(sched::NodeId node, std::string incarnation) {
  set_presence(node, NodeState::up);
  (*this)[node].record.set_incarnation(std::move(incarnation));
  unsaved_.insert(node);
}

void NodeTable::mark_down(sched::NodeId node, std::string why) {
  set_presence(node, NodeState::down);
  (*this)[node].down_reason = std::move(why);
  (*this)[node].record.clear_incarnation();
  (*this)[node].stale_jobs.clear();
  unsaved_.insert(node);
}

void NodeTable::drain(sched::NodeId node, std::string why) {
  (*this)[node].record.set_drain_reason(std::move(why));
  unsaved_.insert(node);
}

sched::NodeSet NodeTable::unavailable() const {
  return inventory_.all().where([&](sched::NodeId node) {
    const Entry& entry = (*this)[node];
    return entry.state != NodeState::up || !entry.record.drain_reason().empty() ||
           !entry.stale_jobs.empty();
  });
}

std::string NodeTable::unavailable_reason(sched::NodeId node) const {
  const Entry& entry = (*this)[node];
  std::string drained =
      entry.record.drain_reason().empty() ? "" : "drained: " + entry.record.drain_reason();
  if (entry.state == NodeState::down)
    return "down: " + entry.down_reason + (drained.empty() ? "" : "; " + drained);
  if (entry.state == NodeState::expected)
    return "returning: it has not yet reported to this controller";
  if (!entry.stale_jobs.empty())
    return "returning: it is ending the jobs that it had when it was lost";
  return drained;
}

std::vector<proto::NodeRecord> NodeTable::unsaved() const {
  std::vector<proto::NodeRecord> records;
  records.reserve(unsaved_.size());
  for (const sched::NodeId node : unsaved_) records.push_back((*this)[node].record);
  return records;
}

}  // namespace ramify::controller
