#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/host_list.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/node_fields.h"
#include "launcher/cmd/slurm/node_json.h"
#include "launcher/cmd/slurm/records.h"

namespace ramify::cmd::slurm {
namespace {

// The options that choose among the nodes.
class NodeFilter {
 public:
  explicit NodeFilter(QueryOptions& options)
      : options_(options), states_(options.read("states", NodeStateFilter::parse)) {
    if (!states_ && options.has("list-reasons")) states_ = *NodeStateFilter::parse("down,drain");
    if (const auto names = options.read("nodes", expand_hosts))
      hosts_.emplace(names->begin(), names->end());
  }

  bool matches(const ListedPartition& partition) const {
    if (options_.has("partition"))
      return std::ranges::count(options_.list("partition"), partition.name()) > 0;
    return !partition.is_hidden() || options_.has("all") || getuid() == 0;
  }
  bool matches(const ListedNode& node) const {
    return (!hosts_ || hosts_->contains(node.name())) &&
           (!states_ || states_->matches(SlurmNodeState(node))) &&
           !options_.has(node.is_lost() ? QueryOption("responding") : QueryOption("dead"));
  }

 private:
  const QueryOptions& options_;
  std::optional<NodeStateFilter> states_;
  std::optional<std::set<std::string>> hosts_;
};

std::string_view default_node_format(const QueryOptions& options, bool has_reservations) {
  const bool is_long = options.has("long");
  if (options.has("json")) return "%P %T %G";
  if (options.has("summarize")) return "%#P %.5a %.10l %.16F %N";
  if (options.has("Node")) {
    return is_long ? "%#9N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
                   : "%#9N %.6D %.#P %6t";
  }
  if (options.has("list-reasons")) return is_long ? "%20E %12U %19H %6t %N" : "%20E %9u %19H %N";
  if (!is_long) return "%#P %.5a %.10l %.6D %.6t %N";
  return has_reservations ? "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N"
                          : "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N";
}

// Nodes share a row if they have the same key.
Strings row_key(const NodeGroup& single, const Columns& columns, const QueryOptions& options) {
  Strings key;
  if (options.has("Node")) key = {single.first().name(), single.partition->name()};
  if (options.has("json")) key.push_back(single.first().gres_used());
  for (const Column& column : columns) {
    if (!column.field) continue;
    const Field<NodeGroup>& field = node_fields()[*column.field];
    if (field.kind != FieldKind::total && (field.kind != FieldKind::amount || options.has("exact")))
      key.push_back(field.value_in(single).text);
  }
  return key;
}

std::vector<NodeGroup> group_nodes(const proto::Listing& listing, const NodeFilter& filter,
                                   const Columns& columns, const QueryOptions& options) {
  const bool lists_every_partition =
      !options.has("Node") && std::ranges::any_of(columns, [](const Column& column) {
        return column.field && node_fields()[*column.field].heading == "PARTITION";
      });
  std::vector<NodeGroup> rows;
  std::map<Strings, std::size_t> row_of_key;
  std::set<std::pair<std::size_t, const ListedNode*>> placed;  // A node may be in many partitions.
  for (std::size_t index = 0; const ListedPartition& partition : listing.partitions()) {
    const NodeGroup empty{&partition, index++};
    if (!filter.matches(partition)) continue;
    std::vector<const ListedNode*> nodes = whole_partition(listing, partition).nodes;
    std::erase_if(nodes, [&](const ListedNode* node) { return !filter.matches(*node); });
    if (nodes.empty() && lists_every_partition) rows.push_back(empty);
    for (const ListedNode* node : nodes) {
      const NodeGroup single{empty.partition, empty.partition_index, {node}};
      const auto [row, is_new] = row_of_key.emplace(row_key(single, columns, options), rows.size());
      if (is_new) rows.push_back(empty);
      if (placed.emplace(row->second, node).second) rows[row->second].nodes.push_back(node);
    }
  }
  return rows;
}

TableLayout read_node_layout(Query& query, bool has_reservations) {
  const bool is_by_node = query.options.has("Node");
  return query.read_layout(names_of(node_fields()),
                           default_node_format(query.options, has_reservations),
                           is_by_node ? "N" : "#P,-t");
}

Result<int> print_nodes(Query& query, const NodeFilter& filter) {
  const QueryOptions& options = query.options;
  const auto listing = query.list_nodes();
  if (!listing) return fail(listing.error());
  const sched::Time now = client::wall_clock();
  if (options.has("reservation")) {
    if (options.has("json")) return print_json(reservations_json(*listing, now), "sinfo");
    return print(reservation_table(*listing, !options.has("noheader"), now));
  }
  const TableLayout layout = read_node_layout(query, !listing->reservations().empty());
  const std::vector<NodeGroup> rows = group_nodes(*listing, filter, layout.columns, options);
  if (options.has("json")) return print_json(sinfo_json(*listing, rows), "sinfo");
  return print(draw_table(layout, node_fields(), rows));
}

}  // namespace

Result<int> sinfo(Query& query) {
  QueryOptions& options = query.options;
  if (const auto status =
          query.print_lists(names_of(node_fields()), NodeStateFilter::list_states()))
    return *status;
  if (!query.operands.empty())
    options.fail(fmt::format("unexpected {}. See 'sinfo --help'", quote(query.operands.front())));
  if (options.has("json") || options.has("summarize") || options.has("Node") ||
      options.has("list-reasons"))
    options.erase_inherited({"format"});
  if (options.is_explicit("all")) options.erase_inherited({"partition"});
  const NodeFilter filter(options);
  read_node_layout(query, false);  // A bad format is refused before the controller is asked.
  return query.repeat([&] { return print_nodes(query, filter); });
}

}  // namespace ramify::cmd::slurm
