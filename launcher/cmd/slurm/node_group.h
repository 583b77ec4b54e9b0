#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "launcher/client/messages.pb.h"
#include "launcher/cmd/slurm/tres.h"

// Nodes as sinfo and scontrol show them: their states in Slurm's terms, and sums over several.
namespace ramify::cmd::slurm {

using ListedNode = proto::Listing::Node;
using ListedPartition = proto::Listing::Partition;

// A base state and its flags.
struct SlurmNodeState {
  enum class Base : std::uint8_t { down, idle, allocated, mixed };

  explicit SlurmNodeState(const ListedNode& node);

  Base base = Base::idle;
  bool is_drain;
  bool is_reserved;
  bool is_lost;

  bool is_busy() const { return base == Base::allocated || base == Base::mixed; }
  bool takes_jobs() const { return base != Base::down && !is_drain; }
  std::string name() const;                // "drained", or "down*" for a node that is lost.
  std::string short_name() const;          // "drain".
  std::vector<std::string> parts() const;  // "IDLE" and "DRAIN".
  int order() const;                       // For sinfo's --sort.
};

// The value of sinfo's --states: alternatives such as "idle,mix", or conditions such as
// "idle&reserved". A state may be cut short, and be in any case.
class NodeStateFilter {
 public:
  static Result<NodeStateFilter> parse(std::string_view text);
  static std::string list_states();

  bool matches(const SlurmNodeState& state) const;

 private:
  std::vector<std::string_view> wanted_;
  bool needs_all_ = false;
};

std::uint64_t cpus_in(const ListedNode& node);
std::uint64_t effective_cpus_in(const ListedNode& node);  // Without those reserved for the system.
std::uint64_t allocated_cpus_in(const ListedNode& node);
std::uint64_t cores_per_socket_in(const ListedNode& node);
std::uint64_t threads_per_core_in(const ListedNode& node);
std::uint64_t megabytes_in(const ListedNode& node);  // As in Slurm, 1 if it is not stated.
std::uint64_t allocated_megabytes_in(const ListedNode& node);
Tres configured_tres_of(const ListedNode& node);
Tres allocated_tres_of(const ListedNode& node);
// These two are unknown until the node's daemon has reported. The load is in hundredths.
std::optional<std::uint64_t> load_on(const ListedNode& node);
std::optional<std::uint64_t> free_megabytes_on(const ListedNode& node);
std::string format_load(std::optional<std::uint64_t> load);

// Nodes of one partition, or of several that look the same. It refers to a listing.
struct NodeGroup {
  // How many nodes or CPUs are allocated, idle, or out of service.
  struct Usage {
    std::uint64_t allocated = 0;
    std::uint64_t idle = 0;
    std::uint64_t other = 0;

    std::uint64_t total() const { return allocated + idle + other; }
  };
  using Amount = std::optional<std::uint64_t>;

  const ListedPartition* partition;
  std::size_t partition_index = 0;
  std::vector<const ListedNode*> nodes;

  // Stands for all the nodes in what they have in common. It is blank if there are none.
  const ListedNode& first() const;
  std::string host_list() const;
  Usage node_usage() const;
  Usage cpu_usage() const;
  std::uint64_t cores() const;
  Tres tres() const;
  // The lowest and the highest value among the nodes.
  std::pair<Amount, Amount> range_of(const std::function<Amount(const ListedNode&)>& amount) const;
};

std::uint32_t max_nodes_of(const ListedPartition& partition);  // 0 if it has no such limit.
NodeGroup whole_partition(const proto::Listing& listing, const ListedPartition& partition);
NodeGroup nodes_in_reservation(const proto::Listing& listing,
                               const proto::Reservation& reservation);
// For each node of the listing, the names of its partitions.
std::vector<std::vector<std::string>> partitions_by_node(const proto::Listing& listing);

// Sorts by name, with numbers in their own order, so that n2 precedes n10.
std::vector<std::string> sorted_hosts(std::vector<std::string> hosts);

}  // namespace ramify::cmd::slurm
