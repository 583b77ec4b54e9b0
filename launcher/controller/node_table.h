#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "launcher/controller/job.h"

namespace ramify::controller {

enum class NodeState {
  down,
  expected,        // The node was up under the last controller, and may still be running jobs.
  not_responding,  // It takes no jobs, and keeps those that it has until SlurmdTimeout.
  up,
};

// The state of each node: whether it can take jobs, which it has, and what is free. It does no I/O.
class NodeTable {
 public:
  // Whether a node's daemon must move to the installed version.
  enum class Upgrade {
    none,
    when_idle,        // While it has jobs, it takes more.
    before_next_job,  // It is too old to take any.
    under_way,
    impossible,  // Its host has another version installed than the controller.
  };
  struct Software {
    std::string version;  // Of its daemon. Empty if that is not known.
    Upgrade upgrade = Upgrade::none;
    std::string reason;  // Why it takes no jobs, if it does not.

    bool operator==(const Software&) const = default;
  };

  struct Entry {
    proto::NodeRecord record;
    NodeState state = NodeState::down;
    std::string reason = "its daemon has not been started";  // Why it is down or not responding.
    std::set<JobId> jobs;                                    // With those that it has been offered.
    std::set<JobId> stale_jobs;  // They failed while the node was lost, and it is now ending them.
    Software software;
    std::uint32_t max_jobs = 0;  // Its daemon has descriptors for no more. 0 for no limit.
  };

  // Why a node takes no jobs, as 'ramify nodes' shows it.
  struct Outage {
    // "down", "not_responding", "returning", "drained", "full", "upgrading" or "incompatible".
    std::string state;
    std::string reason;
  };

  NodeTable(const Inventory& inventory, std::span<const proto::NodeRecord> saved);

  Entry& operator[](NodeId node) { return entries_[number(node)]; }
  const Entry& operator[](NodeId node) const { return entries_[number(node)]; }
  const ResourcePool& pool() const { return pool_; }

  void mark_up(NodeId node, std::string incarnation);
  void mark_not_responding(NodeId node, std::string reason, Time now);
  void mark_down(NodeId node, std::string reason, Time now);
  proto::NodeRecord& edit(NodeId node);
  void drain(NodeId node, std::string reason);  // An empty reason resumes the node.
  void occupy(const Job& job);
  void release(const Job& job);

  bool awaits_any() const { return !expected_.empty(); }
  bool is_full(NodeId node) const;
  NodeSet unavailable() const;
  std::optional<Outage> outage(NodeId node) const;

  std::vector<proto::NodeRecord> unsaved() const;
  void mark_saved() { unsaved_.clear(); }

 private:
  const Inventory& inventory_;
  std::vector<Entry> entries_;
  ResourcePool pool_;
  std::set<NodeId> unsaved_;
  std::set<NodeId> expected_;
};

}  // namespace ramify::controller
