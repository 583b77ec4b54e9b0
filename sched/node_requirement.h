#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sched/inventory.h"
#include "sched/messages.pb.h"

namespace ramify::sched {

using Request = proto::ResourceRequest;

// A number of cores for each socket of one node.
using SocketCores = std::vector<std::uint32_t>;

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

  // How many ranks fit in `free`, supposing that the free cores lie in the right sockets.
  std::uint32_t capacity(const Node& node, Resources free) const;
  Resources cost(const Node& node, std::uint32_t ranks) const;

  // Whether --ntasks-per-socket restricts which of the node's cores the job may be given.
  bool limits_sockets(const Node& node, const SocketCores& free_cores = {}) const;
  // How many ranks fit, given also how the free cores are spread over the sockets.
  std::uint32_t capacity(const Node& node, Resources free, const SocketCores& free_cores) const;
  // Divides the cores that `ranks` cost among the sockets. Lower sockets are used first, except
  // where --ntasks-per-socket forbids it. There must be that many free cores in all.
  SocketCores choose_sockets(const Node& node, std::uint32_t ranks, SocketCores free_cores) const;

 private:
  explicit NodeRequirement(Request request);

  // These two convert between ranks and whole cores, within one socket.
  std::uint32_t cores_for(const Node& node, std::uint32_t ranks) const;
  std::uint64_t ranks_in(const Node& node, std::uint64_t cores) const;
  std::uint32_t within_bounds(std::uint64_t ranks) const;

  Request wanted_;  // The partition's defaults are filled in, and no ceiling is 0.
  std::uint32_t min_ranks_ = 1;
  std::uint64_t max_memory_ = unlimited_memory;  // The partition's limit for one node.
  bool overcommit_ = false;
};

}  // namespace ramify::sched
