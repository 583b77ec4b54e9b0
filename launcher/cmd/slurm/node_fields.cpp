#include "launcher/cmd/slurm/node_fields.h"

#include <unistd.h>

#include <array>

#include "base/text.h"
#include "launcher/cmd/option_table.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/time_format.h"

namespace ramify::cmd::slurm {
namespace {

using G = const NodeGroup&;
using AmountReader = std::function<NodeGroup::Amount(const ListedNode&)>;
constexpr FieldKind summed = FieldKind::total;
constexpr FieldKind ranged = FieldKind::amount;

// Gives "16", or "16+" if some nodes have more.
Cell lowest_amount(G group, const AmountReader& amount) {
  const auto [low, high] = group.range_of(amount);
  return Cell(fmt::format("{}{}", low.value_or(0), low == high ? "" : "+"),
              static_cast<std::int64_t>(low.value_or(0)));
}

// Gives "0.50", or "0.50-3.10" if the nodes differ.
Cell amount_range(G group, const AmountReader& amount, std::string (*format)(NodeGroup::Amount)) {
  const auto [low, high] = group.range_of(amount);
  return Cell(low == high ? format(low) : fmt::format("{}-{}", format(low), format(high)),
              static_cast<std::int64_t>(low.value_or(0)));
}

std::string format_free_memory(NodeGroup::Amount megabytes) {
  return megabytes ? std::to_string(*megabytes) : "N/A";
}

std::string shape_of_nodes(G group) {
  return fmt::format("{}:{}:{}", lowest_amount(group, &ListedNode::sockets).text,
                     lowest_amount(group, cores_per_socket_in).text,
                     lowest_amount(group, threads_per_core_in).text);
}

Cell state_cell(G group, std::string (*name)(const SlurmNodeState&)) {
  if (group.nodes.empty()) return Cell("n/a", -1);
  const SlurmNodeState state(group.first());
  return Cell(name(state), state.order());
}

std::string long_state(const SlurmNodeState& state) { return state.name(); }
std::string short_state(const SlurmNodeState& state) { return state.short_name(); }
std::string complete_state(const SlurmNodeState& state) {
  return lowercase(join(state.parts(), "+"));
}

std::string format_usage(const NodeGroup::Usage& usage) {
  return fmt::format("{}/{}/{}/{}", usage.allocated, usage.idle, usage.other, usage.total());
}

std::string nodes_in_use(G group) {
  const NodeGroup::Usage usage = group.node_usage();
  return fmt::format("{}/{}", usage.allocated, usage.idle);
}

Cell partition_time(std::uint64_t milliseconds, std::string_view if_none) {
  if (milliseconds == 0) return Cell(if_none, INT64_MAX);
  return Cell(format_briefly(Duration(milliseconds)), static_cast<std::int64_t>(milliseconds));
}

std::string job_size_of(const ListedPartition& partition) {
  const std::uint32_t low = partition.min_nodes();
  if (max_nodes_of(partition) == 0) return fmt::format("{}-infinite", low);
  return low == partition.max_nodes() ? std::to_string(low)
                                      : fmt::format("{}-{}", low, partition.max_nodes());
}

std::string starred_name(const ListedPartition& partition) {
  return partition.name() + (partition.is_default() ? "*" : "");
}

std::string cpu_ceiling(const ListedPartition& partition) {
  const std::uint32_t cpus = partition.max_cpus_per_node();
  return cpus > 0 ? std::to_string(cpus) : "UNLIMITED";
}

std::string features_of(G group) { return or_null(join(group.first().features(), ",")); }

// Only the cluster's one user, or its controller, can take a node out of service.
std::string reason_user(G group, bool with_id) {
  if (group.first().reason().empty()) return "Unknown";
  return with_id ? fmt::format("{}({})", own_user_name(), getuid()) : own_user_name();
}

constexpr auto fields_of_nodes = std::to_array<Field<NodeGroup>>({
    // Of the partition. '#' only sorts, by the order of the configuration file.
    {'P', "Partition", "PARTITION", [](G g) { return starred_name(*g.partition); }},
    {'R', "PartitionName", "PARTITION", [](G g) { return g.partition->name(); }},
    {'#', "", "", [](G g) { return g.partition_index; }},
    {'a', "Available", "AVAIL", [](G g) { return lowercase(g.partition->state()); }},
    {'l', "Time", "TIMELIMIT",
     [](G g) { return partition_time(g.partition->max_time_ms(), "infinite"); }},
    {'L', "DefaultTime", "DEFAULTTIME",
     [](G g) { return partition_time(g.partition->default_time_ms(), "n/a"); }},
    {'s', "Size", "JOB_SIZE", [](G g) { return job_size_of(*g.partition); }},
    {'h', "OverSubscribe Share", "OVERSUBSCRIBE", [](G g) { return g.partition->oversubscribe(); }},
    {'B', "MaxCPUsPerNode", "MAX_CPUS_PER_NODE", [](G g) { return cpu_ceiling(*g.partition); }},
    {'p', "PriorityTier", "PRIO_TIER", [](G g) { return g.partition->priority_tier(); }},

    // Of all the nodes of a row.
    {'N', "NodeList", "NODELIST", [](G g) { return g.host_list(); }, summed},
    {'D', "Nodes", "NODES", [](G g) { return g.nodes.size(); }, summed},
    {'A', "NodeAI", "NODES(A/I)", [](G g) { return nodes_in_use(g); }, summed},
    {'F', "NodeAIOT", "NODES(A/I/O/T)", [](G g) { return format_usage(g.node_usage()); }, summed},
    {'C', "CPUsState", "CPUS(A/I/O/T)", [](G g) { return format_usage(g.cpu_usage()); }, summed},

    // Of each node.
    {'n', "NodeHost", "HOSTNAMES", [](G g) { return g.first().name(); }},
    {'o', "NodeAddr", "NODE_ADDR", [](G g) { return g.first().address(); }},
    {'t', "StateCompact", "STATE", [](G g) { return state_cell(g, short_state); }},
    {'T', "StateLong", "STATE", [](G g) { return state_cell(g, long_state); }},
    {' ', "StateComplete", "STATECOMPLETE", [](G g) { return state_cell(g, complete_state); }},
    {'E', "Reason", "REASON", [](G g) { return or_null(g.first().reason(), "none"); },
     FieldKind::users_text},
    {'H', "TimeStamp", "TIMESTAMP",
     [](G g) { return timestamp_cell(g.first().reason_time() / 1000 * 1000, "Unknown"); }},
    {'u', "User", "USER", [](G g) { return reason_user(g, false); }},
    {'U', "UserLong", "USER", [](G g) { return reason_user(g, true); }},
    {'i', "Reservation", "RESERVATION", [](G g) { return g.first().reservation(); }},
    {'f', "Features", "AVAIL_FEATURES", [](G g) { return features_of(g); }},
    {'b', "features_act", "ACTIVE_FEATURES", [](G g) { return features_of(g); }},
    {'G', "Gres", "GRES", [](G g) { return or_null(g.first().gres()); }},
    {' ', "GresUsed", "GRES_USED", [](G g) { return or_null(g.first().gres_used()); }},
    {' ', "AllocMem", "ALLOCMEM", [](G g) { return allocated_megabytes_in(g.first()); }},
    {'c', "CPUs", "CPUS", [](G g) { return lowest_amount(g, cpus_in); }, ranged},
    {'X', "Sockets", "SOCKETS", [](G g) { return lowest_amount(g, &ListedNode::sockets); }, ranged},
    {'Y', "Cores", "CORES", [](G g) { return lowest_amount(g, cores_per_socket_in); }, ranged},
    {'Z', "Threads", "THREADS", [](G g) { return lowest_amount(g, threads_per_core_in); }, ranged},
    {'z', "SocketCoreThread", "S:C:T", [](G g) { return shape_of_nodes(g); }, ranged},
    {'m', "Memory", "MEMORY", [](G g) { return lowest_amount(g, megabytes_in); }, ranged},
    {'w', "Weight", "WEIGHT", [](G g) { return lowest_amount(g, &ListedNode::weight); }, ranged},
    {'O', "CPUsLoad", "CPU_LOAD", [](G g) { return amount_range(g, load_on, format_load); },
     ranged},
    {'e', "FreeMem", "FREE_MEM",
     [](G g) { return amount_range(g, free_megabytes_on, format_free_memory); }, ranged},
    {'v', "Version", "VERSION", [](G) { return imitated_release; }},

    // What Ramify has no use for. These have Slurm's defaults.
    {'S', "AllocNodes", "ALLOCNODES", "all"},
    {'V', "Cluster", "CLUSTER", "N/A"},
    {' ', "Comment", "COMMENT", "(null)"},
    {'d', "Disk", "TMP_DISK", "0"},
    {' ', "Extra", "EXTRA", "(null)"},
    {'g', "Groups", "GROUPS", "all"},
    {' ', "Port", "PORT", "0"},
    {'M', "PreemptMode", "PREEMPT_MODE", "OFF"},
    {'I', "PriorityJobFactor", "PRIO_JOB_FACTOR", "1"},
    {'r', "Root", "ROOT", "no"},
});

}  // namespace

std::span<const Field<NodeGroup>> node_fields() { return fields_of_nodes; }

}  // namespace ramify::cmd::slurm
