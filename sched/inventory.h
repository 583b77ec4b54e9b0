#pragma once

#include <bit>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/cpu_set.h"
#include "base/error.h"
#include "sched/node_set.h"
#include "sched/time.h"

namespace ramify::sched {

// The memory of a node whose file does not state it. No request exhausts it.
inline constexpr std::uint64_t unlimited_memory = std::uint64_t{1} << 62U;

// A bit for each GPU of a node that has several types. GPUs of a single type are only counted.
using GpuMask = std::uint64_t;
inline constexpr std::uint32_t max_mixed_gpus = 64;

// These convert between the two ways of naming GPUs.
GpuMask mask_of(const RangeSet<GpuIndex>& gpus);
RangeSet<GpuIndex> gpus_in(GpuMask mask);

// A number of cores for each socket of one node.
using SocketCores = std::vector<std::uint32_t>;

// Amounts of what a node has, has free, or gives to a job.
struct Resources {
  std::uint32_t cores = 0;
  std::uint32_t gpus = 0;
  std::uint64_t memory = 0;  // Bytes.
  GpuMask gpu_ids = 0;
  // The job shares its cores, or the node runs such jobs. Their cores still count as free, but only
  // to other such jobs: as in Slurm, a node never runs both kinds at once.
  bool shared = false;

  bool operator==(const Resources&) const = default;
};

// A number of GPUs, and their type if one is named.
struct Gpus {
  std::uint32_t count;
  std::string type;
};

// A node as the configuration describes it.
struct Node {
  std::string name;
  std::string address;                                      // The name to connect to.
  Resources total{.cores = 1, .memory = unlimited_memory};  // Without what is reserved.
  std::uint32_t threads = 1;                                // The CPUs in each core.
  std::uint32_t sockets = 1;
  std::vector<Gpus> gpu_types;  // In the order of the devices. A type may come up again.
  std::uint32_t weight = 1;
  std::vector<std::string> features;
  std::string out_of_service;                 // The reason, if the file marks it down or drained.
  std::uint32_t position = 0;                 // Its index in the file, set by Inventory.
  std::map<std::string, std::uint64_t> gres;  // Generic resources other than GPUs.
  std::uint32_t boards = 1;
  // ThreadsPerCore, if a core counts as one CPU in spite of it.
  std::uint32_t hardware_threads = 0;

  // What is reserved for the system, and so given to no job.
  std::uint32_t reserved_cores = 0;
  CpuSet reserved_cpus;
  SocketCores unreserved_cores;  // Empty if no core is reserved.
  std::uint64_t reserved_memory = 0;

  // These three count what is reserved too.
  std::uint32_t cores() const { return total.cores + reserved_cores; }
  std::uint32_t cpus() const { return cores() * threads; }
  std::uint64_t real_memory() const { return total.memory + reserved_memory; }

  bool has_gres(const std::string& kind, std::uint64_t amount) const {
    return gres.contains(kind) && gres.at(kind) >= amount;
  }
  bool has_mixed_gpus() const { return total.gpu_ids != 0; }
  // In these two, an empty type stands for any.
  GpuMask gpus_of_type(std::string_view type) const;
  std::uint32_t count_gpus(const Resources& among, std::string_view type) const {
    if (has_mixed_gpus()) return std::popcount(among.gpu_ids & gpus_of_type(type));
    return type.empty() || (!gpu_types.empty() && gpu_types.front().type == type) ? among.gpus : 0;
  }
  std::string format_gpus() const;  // "gpu:a100:2,gpu:t4:1", or "" if there are none.
};

// What SelectType and SelectTypeParameters say.
struct Selection {
  enum class Unit { cpu, core, socket, node };  // A job gets a whole number of these.

  Unit unit = Unit::core;
  bool counts_memory = true;
  bool one_rank_per_core = false;
  bool least_loaded = false;  // Of nodes with the same Weight, those with most free CPUs go first.
  bool packs = false;         // Ranks fill each node before the next.
};

// A set of nodes with limits and defaults, as in Slurm. A limit or a default of 0 is none.
struct Partition {
  enum class State {
    up,
    down,      // It accepts jobs, but starts none.
    drain,     // It starts the jobs that it has, but accepts no more.
    inactive,  // It does neither.
  };

  std::string name;
  std::vector<std::string> hosts;
  bool is_default = false;
  bool is_job = false;  // It stands for the nodes of a job, on which steps are placed.
  bool is_hidden = false;
  State state = State::up;
  std::string alternate;  // Takes the jobs that this partition's state rules out.
  bool needs_reservation = false;
  std::uint32_t priority_tier = 1;

  Selection selection;
  bool exclusive = false;
  std::uint32_t jobs_per_core = 1;  // Of jobs that share their cores.
  bool forces_sharing = false;      // Otherwise a job shares only if it asks to.

  std::uint32_t min_nodes = 1;
  std::uint32_t max_nodes = max_hosts;
  std::uint32_t max_ranks_per_node = 0;
  std::uint32_t max_cpus_per_node = 0;  // These two are for all of its jobs together.
  std::uint32_t max_cpus_per_socket = 0;
  TimeLimit max_time;
  TimeLimit default_time;
  TimeLimit overtime = Duration();  // How long a job may run past its limit.

  std::uint32_t cpus_per_gpu = 0;  // These four are defaults. Memory is in bytes.
  std::uint64_t memory_per_node = 0;
  std::uint64_t memory_per_cpu = 0;
  std::uint64_t memory_per_gpu = 0;
  std::uint64_t max_memory_per_node = 0;
  std::uint64_t max_memory_per_cpu = 0;

  NodeSet nodes;  // Inventory computes this from `hosts`.

  // Whether the cores that its jobs hold together on a node have a limit of their own.
  bool limits_cores() const {
    return jobs_per_core > 1 || max_cpus_per_node > 0 || max_cpus_per_socket > 0;
  }
  std::string_view state_name() const;       // "UP".
  std::string format_oversubscribe() const;  // "NO", "EXCLUSIVE", "YES:4" or "FORCE:4".
};

// What the configuration says of the whole cluster.
struct ClusterSettings {
  std::optional<std::uint32_t> max_array_size;  // Every index of an array is below this.
  std::chrono::seconds min_job_age{300};      // How long squeue shows an ended job. 0 is for ever.
  std::chrono::seconds slurmd_timeout{300};   // How long a silent node keeps its jobs.
  bool job_requeue = false;                   // A batch job has --requeue unless it says otherwise.
  std::uint32_t max_batch_requeue = 5;        // How often a job runs again after losing a node.
  std::optional<Duration> purge_job_after;    // How long the history keeps an ended job.
  std::map<std::string, std::string> stated;  // The global keys that are obeyed, with their values.
};

// A cluster's nodes and partitions. It is immutable.
class Inventory {
 public:
  // With no partition, there is one called "all". With no default, the first is used.
  explicit Inventory(std::vector<Node> nodes, std::vector<Partition> partitions = {},
                     ClusterSettings settings = {});

  std::size_t size() const { return nodes_.size(); }
  const Node& operator[](NodeId node) const { return nodes_[number(node)]; }
  const NodeSet& all() const { return all_; }
  NodeSet none() const { return NodeSet(size()); }
  NodeSet in_service() const {
    return all_.where([this](NodeId node) { return (*this)[node].out_of_service.empty(); });
  }
  std::span<const Partition> partitions() const { return partitions_; }
  const ClusterSettings& settings() const { return settings_; }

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
  ClusterSettings settings_;
  NodeSet all_;
  std::unordered_map<std::string, NodeId> by_lowercase_name_;
  std::map<std::string, std::vector<NodeId>, std::less<>> by_feature_;
};

}  // namespace ramify::sched
