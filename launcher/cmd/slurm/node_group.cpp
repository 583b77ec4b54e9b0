#include "launcher/cmd/slurm/node_group.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "base/host_list.h"
#include "base/ids.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::cmd::slurm {
namespace {

using Base = SlurmNodeState::Base;

// All of Slurm's states, each with its other spellings. A word that is cut short means the first
// that it begins. Filters accept every one, though a node of Ramify's can have only some.
constexpr auto node_state_spellings =
    std::to_array<std::string_view>({"unknown",
                                     "down",
                                     "idle",
                                     "allocated",
                                     "mixed",
                                     "future futr",
                                     "blocked",
                                     "planned plnd",
                                     "drain",
                                     "drained",
                                     "reserved resv",
                                     "draining drng",
                                     "completing",
                                     "no_respond not_responding",
                                     "powering_down powring_dn",
                                     "powered_down powered_dn",
                                     "power_down pow_dn",
                                     "powering_up",
                                     "power_up pow_up",
                                     "fail",
                                     "failing failg",
                                     "maint",
                                     "reboot boot reboot_requested",
                                     "reboot^ boot^ reboot_issued",
                                     "cloud",
                                     "invalid",
                                     "perfctrs npc"});

std::string_view main_spelling(std::string_view spellings) { return words(spellings).front(); }

bool has_node_state(const SlurmNodeState& state, std::string_view name) {
  if (name == "down") return state.base == Base::down;
  if (name == "idle") return state.base == Base::idle;
  if (name == "mixed") return state.base == Base::mixed;
  if (name == "allocated") return state.is_busy();
  if (name == "drain") return state.is_drain;
  if (name == "drained") return state.is_drain && !state.is_busy();
  if (name == "draining") return state.is_drain && state.is_busy();
  if (name == "reserved") return state.is_reserved;
  return name == "all" || (name == "no_respond" && state.is_lost);
}

// The long name and the short one.
std::pair<std::string_view, std::string_view> node_state_names(const SlurmNodeState& state) {
  if (state.is_drain && state.is_busy()) return {"draining", "drng"};
  if (state.is_drain) return {"drained", "drain"};
  if (state.base == Base::down) return {"down", "down"};
  if (state.base == Base::allocated) return {"allocated", "alloc"};
  if (state.base == Base::mixed) return {"mixed", "mix"};
  if (state.is_reserved) return {"reserved", "resv"};
  return {"idle", "idle"};
}

}  // namespace

SlurmNodeState::SlurmNodeState(const ListedNode& node)
    : is_drain(node.is_drained()),
      is_reserved(!node.reservation().empty()),
      is_lost(node.is_lost()) {
  if (node.is_down()) {
    base = Base::down;
  } else if (allocated_cpus_in(node) > 0) {
    base = node.free_cores() > 0 ? Base::mixed : Base::allocated;
  }
}

std::string SlurmNodeState::name() const {
  return fmt::format("{}{}", node_state_names(*this).first, is_lost ? "*" : "");
}

std::string SlurmNodeState::short_name() const {
  return fmt::format("{}{}", node_state_names(*this).second, is_lost ? "*" : "");
}

std::vector<std::string> SlurmNodeState::parts() const {
  constexpr std::array bases{"DOWN", "IDLE", "ALLOCATED", "MIXED"};
  std::vector<std::string> all{bases.at(static_cast<std::size_t>(base))};
  if (is_drain) all.emplace_back("DRAIN");
  if (is_reserved) all.emplace_back("RESERVED");
  if (is_lost) all.emplace_back("NOT_RESPONDING");
  return all;
}

int SlurmNodeState::order() const {
  return static_cast<int>(base) + (is_reserved ? 4 : 0) + (is_drain ? 8 : 0) + (is_lost ? 16 : 0);
}

Result<NodeStateFilter> NodeStateFilter::parse(std::string_view text) {
  NodeStateFilter filter;
  filter.needs_all_ = text.find('&') != npos;
  for (const std::string_view word : words(text, ",& ")) {
    const std::string typed = lowercase(word);
    const auto* found = std::ranges::find_if(node_state_spellings, [&](std::string_view spellings) {
      return std::ranges::any_of(words(spellings),
                                 [&](std::string_view each) { return each.starts_with(typed); });
    });
    if (found == node_state_spellings.end())
      return fail("Bad state string: {}. 'sinfo --helpstate' lists the states", quote(word));
    filter.wanted_.push_back(typed == "all" ? "all" : main_spelling(*found));
  }
  return filter;
}

std::string NodeStateFilter::list_states() {
  std::string text;
  for (const std::string_view spellings : node_state_spellings)
    text += fmt::format("{}\n", main_spelling(spellings));
  return text;
}

bool NodeStateFilter::matches(const SlurmNodeState& state) const {
  const auto has = [&](std::string_view name) { return has_node_state(state, name); };
  return needs_all_ ? std::ranges::all_of(wanted_, has) : std::ranges::any_of(wanted_, has);
}

std::uint64_t cpus_in(const ListedNode& node) {
  return std::uint64_t{node.cores()} * node.threads();
}

std::uint64_t effective_cpus_in(const ListedNode& node) {
  return std::uint64_t{node.cores() - node.reserved_cores()} * node.threads();
}

std::uint64_t allocated_cpus_in(const ListedNode& node) {
  return effective_cpus_in(node) - std::uint64_t{node.free_cores()} * node.threads();
}

std::uint64_t cores_per_socket_in(const ListedNode& node) {
  return node.cores() / std::max(node.sockets(), 1U);
}

std::uint64_t threads_per_core_in(const ListedNode& node) {
  return std::max(node.threads(), node.hardware_threads());
}

std::uint64_t megabytes_in(const ListedNode& node) {
  return std::max<std::uint64_t>(node.memory() / mebibyte, 1);
}

std::uint64_t allocated_megabytes_in(const ListedNode& node) {
  return (node.memory() - node.reserved_memory() - node.free_memory()) / mebibyte;
}

Tres configured_tres_of(const ListedNode& node) {
  return {.cpus = effective_cpus_in(node),
          .memory = megabytes_in(node) * mebibyte,
          .gpus = node.gpus()};
}

Tres allocated_tres_of(const ListedNode& node) {
  return {.cpus = allocated_cpus_in(node),
          .memory = allocated_megabytes_in(node) * mebibyte,
          .gpus = node.used_gpus()};
}

std::optional<std::uint64_t> load_on(const ListedNode& node) {
  if (!node.has_host()) return std::nullopt;
  return node.host().load();
}

std::optional<std::uint64_t> free_megabytes_on(const ListedNode& node) {
  if (!node.has_host()) return std::nullopt;
  return node.host().free_memory() / mebibyte;
}

std::string format_load(std::optional<std::uint64_t> load) {
  return load ? fmt::format("{}.{:02}", *load / 100, *load % 100) : "N/A";
}

const ListedNode& NodeGroup::first() const {
  return nodes.empty() ? ListedNode::default_instance() : *nodes.front();
}

std::string NodeGroup::host_list() const {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const ListedNode* node : nodes) names.push_back(node->name());
  return fold_hosts(sorted_hosts(std::move(names)));
}

NodeGroup::Usage NodeGroup::node_usage() const {
  Usage usage;
  for (const ListedNode* node : nodes) {
    const SlurmNodeState state(*node);
    std::uint64_t& unused = state.takes_jobs() ? usage.idle : usage.other;
    ++(state.is_busy() ? usage.allocated : unused);
  }
  return usage;
}

NodeGroup::Usage NodeGroup::cpu_usage() const {
  Usage usage;
  for (const ListedNode* node : nodes) {
    const std::uint64_t allocated = allocated_cpus_in(*node);
    const std::uint64_t idle =
        SlurmNodeState(*node).takes_jobs() ? effective_cpus_in(*node) - allocated : 0;
    usage.allocated += allocated;
    usage.idle += idle;
    usage.other += cpus_in(*node) - allocated - idle;
  }
  return usage;
}

std::uint64_t NodeGroup::cores() const {
  std::uint64_t total = 0;
  for (const ListedNode* node : nodes) total += node->cores();
  return total;
}

Tres NodeGroup::tres() const {
  Tres total{.nodes = nodes.size()};
  for (const ListedNode* node : nodes) {
    const Tres own = configured_tres_of(*node);
    total.cpus += own.cpus;
    total.memory += own.memory;
    total.gpus += own.gpus;
  }
  return total;
}

std::pair<NodeGroup::Amount, NodeGroup::Amount> NodeGroup::range_of(
    const std::function<Amount(const ListedNode&)>& amount) const {
  std::set<Amount> values;
  for (const ListedNode* node : nodes) values.insert(amount(*node));
  if (values.empty()) values.insert(0);
  if (values.size() > 1) values.erase(std::nullopt);
  return {*values.begin(), *values.rbegin()};
}

std::uint32_t max_nodes_of(const ListedPartition& partition) {
  return partition.max_nodes() < max_hosts ? partition.max_nodes() : 0;
}

NodeGroup whole_partition(const proto::Listing& listing, const ListedPartition& partition) {
  NodeGroup group{&partition};
  for (const std::uint32_t index : partition.nodes())
    group.nodes.push_back(&listing.nodes(static_cast<int>(index)));
  return group;
}

NodeGroup nodes_in_reservation(const proto::Listing& listing,
                               const proto::Reservation& reservation) {
  const auto names = expand_hosts(reservation.hosts()).value_or(std::vector<std::string>());
  const std::set hosts(names.begin(), names.end());
  NodeGroup group{&ListedPartition::default_instance()};
  for (const ListedNode& node : listing.nodes()) {
    if (hosts.contains(node.name())) group.nodes.push_back(&node);
  }
  return group;
}

std::vector<std::vector<std::string>> partitions_by_node(const proto::Listing& listing) {
  std::vector<std::vector<std::string>> names(listing.nodes().size());
  for (const ListedPartition& partition : listing.partitions()) {
    for (const std::uint32_t index : partition.nodes()) names.at(index).push_back(partition.name());
  }
  return names;
}

std::vector<std::string> sorted_hosts(std::vector<std::string> hosts) {
  std::ranges::sort(hosts, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return hosts;
}

}  // namespace ramify::cmd::slurm
