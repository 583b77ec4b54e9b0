#include "sched/inventory.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::sched {
namespace {

template <class Things, class Name>
tl::unexpected<Error> unknown(ErrorCode code, std::string_view what, std::string_view name,
                              const Things& things, Name name_of) {
  std::vector<std::string_view> names;
  names.reserve(things.size());
  for (const auto& thing : things) names.emplace_back(std::invoke(name_of, thing));
  if (names.empty()) return fail(code, "{} {}: the nodes have none at all", what, quote(name));
  if (const auto meant = suggest_spelling(name, names))
    return fail(code, "{} {}. The nearest is {}", what, quote(name), quote(*meant));
  return fail(code, "{} {}, only {}", what, quote(name), list_of({names.begin(), names.end()}));
}

}  // namespace

GpuMask mask_of(const RangeSet<GpuIndex>& gpus) {
  GpuMask mask = 0;
  for (const GpuIndex gpu : gpus.members()) {
    if (number(gpu) < max_mixed_gpus) mask |= GpuMask{1} << number(gpu);
  }
  return mask;
}

RangeSet<GpuIndex> gpus_in(GpuMask mask) {
  RangeSet<GpuIndex> gpus;
  for (; mask != 0; mask &= mask - 1) gpus.insert(static_cast<GpuIndex>(std::countr_zero(mask)));
  return gpus;
}

GpuMask Node::gpus_of_type(std::string_view type) const {
  GpuMask mask = 0;
  GpuMask device = 1;
  for (const Gpus& some : gpu_types) {
    const bool matches = type.empty() || some.type == type;
    for (std::uint32_t i = 0; i < some.count; ++i, device <<= 1U) mask |= matches ? device : 0;
  }
  return mask;
}

std::string Node::format_gpus() const {
  if (gpu_types.empty()) return total.gpus > 0 ? fmt::format("gpu:{}", total.gpus) : "";
  std::vector<std::string> items;
  for (const Gpus& some : gpu_types) {
    std::uint32_t count = 0;
    for (const Gpus& other : gpu_types) count += other.type == some.type ? other.count : 0;
    const std::string item =
        fmt::format("gpu:{}{}{}", some.type, some.type.empty() ? "" : ":", count);
    if (std::ranges::count(items, item) == 0) items.push_back(item);
  }
  return join(items, ",");
}

std::string_view Partition::state_name() const {
  return std::array{"UP", "DOWN", "DRAIN", "INACTIVE"}.at(static_cast<std::size_t>(state));
}

std::string Partition::format_oversubscribe() const {
  if (forces_sharing) return fmt::format("FORCE:{}", jobs_per_core);
  if (jobs_per_core > 1) return fmt::format("YES:{}", jobs_per_core);
  return exclusive ? "EXCLUSIVE" : "NO";
}

Inventory::Inventory(std::vector<Node> nodes, std::vector<Partition> partitions,
                     ClusterSettings settings)
    : nodes_(std::move(nodes)),
      partitions_(std::move(partitions)),
      settings_(std::move(settings)),
      all_(nodes_.size()) {
  for (std::uint32_t i = 0; i < size(); ++i) nodes_[i].position = i;
  std::ranges::sort(nodes_, {},
                    [](const Node& node) { return std::pair(node.weight, node.position); });
  for (std::uint32_t i = 0; i < size(); ++i) {
    all_.insert(NodeId{i});
    by_lowercase_name_.emplace(lowercase(nodes_[i].name), NodeId{i});
    for (const std::string& feature : nodes_[i].features) by_feature_[feature].push_back(NodeId{i});
  }

  for (Partition& partition : partitions_) {
    partition.nodes = none();
    for (const std::string& host : partition.hosts) partition.nodes.insert(*find(host));
    partition.hosts = {};
  }
  if (partitions_.empty()) partitions_.push_back({.name = "all", .nodes = all_});
  if (std::ranges::none_of(partitions_, &Partition::is_default)) partitions_[0].is_default = true;
}

std::optional<NodeId> Inventory::find(std::string_view name) const {
  const auto found = by_lowercase_name_.find(lowercase(name));
  return found == by_lowercase_name_.end() ? std::nullopt : std::optional(found->second);
}

Result<NodeSet> Inventory::named(std::string_view host_list) const {
  NodeSet nodes = none();
  if (host_list.empty()) return nodes;
  const auto names = expand_hosts(host_list);
  if (!names) return fail(names.error());
  for (const std::string& name : *names) {
    const auto node = find(name);
    if (!node)
      return unknown(ErrorCode::unknown_node, "there is no node", name, nodes_, &Node::name);
    nodes.insert(*node);
  }
  return nodes;
}

Result<NodeSet> Inventory::with_feature(std::string_view feature) const {
  const auto found = by_feature_.find(feature);
  if (found == by_feature_.end()) {
    return unknown(ErrorCode::unknown_feature, "no node has the feature", feature, by_feature_,
                   &decltype(by_feature_)::value_type::first);
  }
  NodeSet nodes = none();
  for (const NodeId node : found->second) nodes.insert(node);
  return nodes;
}

Result<const Partition*> Inventory::partition(std::string_view name) const {
  const auto found = std::ranges::find_if(partitions_, [&](const Partition& partition) {
    return name.empty() ? partition.is_default : partition.name == name;
  });
  if (found != partitions_.end()) return &*found;
  return unknown(ErrorCode::unknown_partition, "there is no partition", name, partitions_,
                 &Partition::name);
}

std::vector<NodeId> Inventory::in_file_order(const NodeSet& nodes) const {
  std::vector<NodeId> ordered;
  for (const NodeId node : nodes) ordered.push_back(node);
  std::ranges::sort(ordered, {}, [&](NodeId node) { return (*this)[node].position; });
  return ordered;
}

std::string Inventory::fold(const NodeSet& nodes) const {
  std::vector<std::string> names;
  for (const NodeId node : in_file_order(nodes)) names.push_back((*this)[node].name);
  return fold_hosts(names);
}

}  // namespace ramify::sched
