#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "sched/node_set.h"
#include "sched/time.h"

namespace ramify::sched {

// The memory of a node whose file does not state it. No request exhausts it.
inline constexpr std::uint64_t unlimited_memory = std::uint64_t{1} << 62U;

// Amounts of what a node has, has free, or gives to a job.
struct Resources {
  std::uint32_t cores = 0;
  std::uint32_t gpus = 0;
  std::uint64_t memory = 0;  // Bytes.

  bool operator==(const Resources&) const = default;
};

// A node as the configuration describes it.
struct Node {
  std::string name;
  std::string address;  // The name to connect to.
  Resources total{.cores = 1, .memory = unlimited_memory};
  std::uint32_t threads = 1;  // In each core.
  std::uint32_t sockets = 1;
  std::string gpu_type;
  std::uint32_t weight = 1;
  std::vector<std::string> features;
  std::string out_of_service;                 // The reason, if the file marks it down or drained.
  std::uint32_t position = 0;                 // Its index in the file, set by Inventory.
  std::map<std::string, std::uint64_t> gres;  // Generic resources other than GPUs.

  std::uint32_t cpus() const { return total.cores * threads; }
  bool has_gres(const std::string& kind, std::uint64_t amount) const {
    return gres.contains(kind) && gres.at(kind) >= amount;
  }
};

// A set of nodes with limits and defaults, as in Slurm.
struct Partition {
  std::string name;
  std::vector<std::string> hosts;
  bool is_default = false;
  bool is_job = false;  // It stands for the nodes of a job, on which steps are placed.
  bool is_up = true;
  bool exclusive = false;
  std::uint32_t min_nodes = 1;
  std::uint32_t max_nodes = max_hosts;
  TimeLimit max_time;
  TimeLimit default_time;
  std::uint64_t memory_per_node = 0;  // The defaults, in bytes.
  std::uint64_t memory_per_cpu = 0;
  std::uint64_t max_memory_per_node = 0;
  NodeSet nodes;  // Inventory computes this from `hosts`.
};

// A cluster's nodes and partitions. It is immutable.
class Inventory {
 public:
  // With no partition, there is one called "all". With no default, the first is used.
  explicit Inventory(std::vector<Node> nodes, std::vector<Partition> partitions = {});

  std::size_t size() const { return nodes_.size(); }
  const Node& operator[](NodeId node) const { return nodes_[number(node)]; }
  const NodeSet& all() const { return all_; }
  NodeSet none() const { return NodeSet(size()); }
  NodeSet in_service() const {
    return all_.where([this](NodeId node) { return (*this)[node].out_of_service.empty(); });
  }
  std::span<const Partition> partitions() const { return partitions_; }

  std::optional<NodeId> find(std::string_view name) const;

  // For an unknown name, the error suggests the closest known one.
  Result<NodeSet> named(std::string_view host_list) const;
  Result<NodeSet> named_or_all(std::string_view host_list) const {
    return host_list == "ALL" ? all_ : named(host_list);
  }
  Result<NodeSet> with_feature(std::string_view feature) const;
  Result<const Partition*> partition(std::string_view name) const;  // "" names the default.

  std::vector<NodeId> in_file_order(const NodeSet& nodes) const;
  std::string fold(const NodeSet& nodes) const;  // Returns a host list, such as "n[1-4]".

 private:
  std::vector<Node> nodes_;  // By weight, and then as in the file.
  std::vector<Partition> partitions_;
  NodeSet all_;
  std::unordered_map<std::string, NodeId> by_lowercase_name_;
  std::map<std::string, std::vector<NodeId>, std::less<>> by_feature_;
};

}  // namespace ramify::sched
