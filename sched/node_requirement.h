#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sched/inventory.h"
#include "sched/messages.pb.h"

namespace ramify::sched {

using Request = proto::ResourceRequest;

// Gives a request that asks for no memory the default of its partition.
void apply_default_memory(Request& request, const Partition& partition);

// What a job needs of each of its nodes. This class alone turns the sizes in a request into cores,
// GPUs and bytes. The rest of the scheduler asks it how many ranks fit, and what they cost.
class NodeRequirement {
 public:
  // A condition that a node's hardware must meet, and its wording for the user.
  struct Condition {
    std::string text;  // "with 4 GPUs".
    std::function<bool(const Node&)> holds;
  };

  // Applies the partition's defaults and limits. With `overcommit`, ranks may outnumber CPUs.
  static Result<NodeRequirement> make(const Request& request, const Partition& partition,
                                      bool overcommit);

  // The default is one CPU for each rank, with no ceiling. A heterogeneous job as a whole has it.
  NodeRequirement() : NodeRequirement(Request()) { wanted_.set_ranks_per_node(max_ranks_per_host); }

  bool overcommits() const { return overcommit_; }
  // Nodes with room for fewer ranks than this get a capacity of 0.
  void set_min_ranks(std::uint32_t ranks) { min_ranks_ = ranks; }
  // An idle node meets all of these exactly if it can serve the job. They refer to this object.
  std::vector<Condition> conditions() const;

  bool shares() const { return jobs_per_core_ > 1; }
  std::uint32_t jobs_per_core() const { return jobs_per_core_; }
  // How many cores the job may have beside the `used` ones of its partition's other jobs.
  std::uint32_t cores_left(const Node& node, std::uint32_t used, std::uint32_t jobs_per_core) const;

  // How many ranks fit in `free`, and in `max_cores`. Without `free_cores`, it is supposed that the
  // free cores lie in the right sockets.
  std::uint32_t capacity(const Node& node, const Resources& free,
                         const SocketCores& free_cores = {},
                         std::uint32_t max_cores = UINT32_MAX) const {
    return has_ranks_per_socket() || takes_sockets(node)
               ? capacity_by_socket(node, free, free_cores, max_cores)
               : capacity_by_count(node, free, max_cores);
  }
  // In these two, `later_nodes` is how many of the job's nodes come after this one.
  Resources cost(const Node& node, std::uint32_t ranks, std::size_t later_nodes = max_hosts) const;
  std::uint32_t gpus_for(std::uint32_t ranks, std::size_t later_nodes = max_hosts) const;
  // How many CPUs of the cores that it holds the job may use. That is all, except with CR_CPU.
  std::uint32_t usable_cpus(const Node& node, std::uint32_t ranks, std::uint32_t cores) const;
  // Chooses the lowest `count` of `free` that have the right types, on a node with several.
  GpuMask choose_gpus(const Node& node, std::uint32_t count, GpuMask free) const;

  // Whether it matters in which sockets of the node the free cores are.
  bool limits_sockets(const Node& node, const SocketCores& free_cores = {}) const {
    return (has_ranks_per_socket() && limits_ranks(node, free_cores)) || takes_sockets(node);
  }
  // Divides the cores that `ranks` cost among the sockets. Lower sockets are used first, except
  // where --ntasks-per-socket, CR_Socket or MaxCPUsPerSocket forbids it. There must be that many
  // free cores in all.
  SocketCores choose_sockets(const Node& node, std::uint32_t ranks, SocketCores free_cores) const;

 private:
  explicit NodeRequirement(Request request);

  void add_cpus_for_memory(std::uint64_t max_per_cpu);

  bool limits_cpus() const { return max_cpus_per_node_ > 0 || max_cpus_per_socket_ > 0; }
  bool has_ranks_per_socket() const { return wanted_.ranks_per_socket() < max_ranks_per_host; }
  bool limits_ranks(const Node& node, const SocketCores& free_cores = {}) const;
  bool takes_sockets(const Node& node) const {
    return selection_.unit == Selection::Unit::socket && node.sockets > 1 && !wanted_.exclusive();
  }
  std::uint32_t capacity_by_count(const Node& node, const Resources& free,
                                  std::uint32_t max_cores) const;
  std::uint32_t capacity_by_socket(const Node& node, const Resources& free,
                                   const SocketCores& free_cores, std::uint32_t max_cores) const;
  bool has_typed_gpus(const Node& node, const Resources& free) const;

  // These round a number of cores to whole sockets, if those are what is allocated.
  std::uint32_t round_up(const Node& node, std::uint32_t cores) const;
  std::uint64_t round_down(const Node& node, std::uint64_t cores) const;
  // These two convert between ranks and whole cores, within one socket.
  std::uint32_t cores_for(const Node& node, std::uint32_t ranks) const;
  std::uint64_t ranks_in(const Node& node, std::uint64_t cores) const;
  std::uint32_t within_bounds(std::uint64_t ranks) const;

  Request wanted_;  // The partition's defaults are filled in, and no ceiling is 0.
  std::uint32_t min_ranks_ = 1;
  std::uint64_t max_memory_ = unlimited_memory;  // The partition's limit for one node.
  std::uint32_t max_cpus_per_node_ = 0;          // These two are the partition's, and 0 for none.
  std::uint32_t max_cpus_per_socket_ = 0;
  std::uint32_t jobs_per_core_ = 1;
  Selection selection_;
  bool overcommit_ = false;
};

}  // namespace ramify::sched
