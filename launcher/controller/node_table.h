#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "launcher/client/job_record.h"

namespace ramify::controller {

// Which nodes can take jobs, and why the others cannot. It does no I/O.
class NodeTable {
 public:
  enum class NodeState {
    down,
    expected,  // It was up under the last controller, and may still run jobs.
    up,
  };

  struct Entry {
    proto::NodeRecord record;
    NodeState state = NodeState::down;
    std::string down_reason = "its daemon has not been started";
    std::set<sched::JobId> jobs;
    std::set<sched::JobId>
        stale_jobs;  // They were written off while it was lost, and are being ended.
  };

  NodeTable(const sched::Inventory& inventory, std::span<const proto::NodeRecord> saved);

  Entry& operator[](sched::NodeId node) { return entries_[number(node)]; }
  const Entry& operator[](sched::NodeId node) const { return entries_[number(node)]; }

  void mark_up(sched::NodeId node, std::string incarnation);
  void mark_down(sched::NodeId node, std::string why);
  void drain(sched::NodeId node, std::string why);  // An empty reason resumes it.

  bool awaits_any() const { return expected_ > 0; }
  sched::NodeSet unavailable() const;

  // "down: ...", "drained: ...", or empty.
  std::string unavailable_reason(sched::NodeId node) const;

  std::vector<proto::NodeRecord> unsaved() const;
  void mark_saved() { unsaved_.clear(); }

 private:
  void set_presence(sched::NodeId node, NodeState state);

  const sched::Inventory& inventory_;
  std::vector<Entry> entries_;
  std::set<sched::NodeId> unsaved_;
  std::size_t expected_ = 0;
};

}  // namespace ramify::controller
