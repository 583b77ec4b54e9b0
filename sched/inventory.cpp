#include "sched/inventory.h"

#include <algorithm>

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

Inventory::Inventory(std::vector<Node> nodes, std::vector<Partition> partitions)
    : nodes_(std::move(nodes)), partitions_(std::move(partitions)), all_(nodes_.size()) {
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
