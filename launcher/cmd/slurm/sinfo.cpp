#include <set>

#include "base/host_list.h"
#include "launcher/cmd/slurm/commands.h"

namespace ramify::cmd::slurm {
namespace {

// Nodes that differ only in these share a row, which shows the lowest value with a '+'.
constexpr std::array<std::string_view, 6> amounts{"cpus",  "memory",  "sockets",
                                                  "cores", "threads", "weight"};

std::string default_format(const QueryOptions& options) {
  if (options.has("list-reasons")) return "%20E %9u %19H %N";
  if (options.has("summarize")) return "%9P %.5a %.10l %.16F %N";
  if (options.has("Node"))
    return options.has("long") ? "%10N %.5D %.9P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
                               : "%10N %.5D %.9P %6t";
  return options.has("long") ? "%9P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
                             : "%9P %.5a %.10l %.6D %.6t %N";
}

// One node in one partition. `index` is the node's position in the configuration.
struct NodeInPartition {
  std::uint32_t index;
  const ListedNode* node;
  FieldValues values;
};

FieldValues row_of(std::span<const NodeInPartition* const> group) {
  std::map<std::uint32_t, const ListedNode*> distinct;
  for (const NodeInPartition* each : group) distinct[each->index] = each->node;
  const auto nodes = std::views::values(distinct);
  FieldValues row = totals_of(std::vector(nodes.begin(), nodes.end()));
  for (const std::string_view amount : amounts) {
    std::set<std::uint64_t> seen;
    for (const NodeInPartition* each : group) seen.insert(std::stoull(each->values.at(amount)));
    row[amount] = fmt::format("{}{}", *seen.begin(), seen.size() > 1 ? "+" : "");
  }
  row.insert(group.front()->values.begin(), group.front()->values.end());
  return row;
}

bool is_wanted(const FieldValues& values, const QueryOptions& options,
               const std::set<std::string>& hosts) {
  const auto has_state = [&](const std::string& word) {
    return lowercase(word) == "all" || lowercase(word) == values.at("state") ||
           lowercase(word) == values.at("short_state");
  };
  return (!options.has("nodes") || hosts.contains(values.at("host"))) &&
         (!options.has("states") || std::ranges::any_of(options.list("states"), has_state)) &&
         (!options.has("partition") ||
          std::ranges::count(options.list("partition"), values.at("partition")) > 0) &&
         (!options.has("list-reasons") || values.at("state").starts_with('d'));
}

}  // namespace

Result<int> sinfo(Query& query) {
  QueryOptions& options = query.options;
  if (!query.operands.empty())
    options.fail(fmt::format("unexpected {}. See 'sinfo --help'", quote(query.operands.front())));
  const Columns columns = query.read_columns("sinfo", default_format(options));
  const Strings names = options.read("nodes", expand_hosts).value_or(Strings());
  const std::set hosts(names.begin(), names.end());
  if (const auto status = options.exit_early()) return *status;
  const auto listing = query.list_nodes();
  if (!listing) return fail(listing.error());

  constexpr std::array<std::string_view, 7> state_order{"down", "drng",  "drain", "resv",
                                                        "mix",  "alloc", "idle"};
  using Order = std::array<std::size_t, 3>;
  std::map<Order, NodeInPartition> in_order;
  for (std::size_t number = 0; const auto& partition : listing->partitions()) {
    for (const std::uint32_t index : partition.nodes()) {
      const ListedNode& node = listing->nodes(static_cast<int>(index));
      FieldValues values = values_of(node);
      values.merge(values_of(partition));
      if (!is_wanted(values, options, hosts)) continue;
      const std::size_t state =
          std::ranges::find(state_order, values["short_state"]) - state_order.begin();
      in_order[options.has("Node") ? Order{index, number} : Order{number, state, index}] = {
          index, &node, std::move(values)};
    }
    ++number;
  }

  // The nodes that have the same values in the columns share a row.
  std::map<Strings, std::size_t> group_of_key;
  std::vector<std::vector<const NodeInPartition*>> groups;
  for (auto& [order, each] : in_order) {
    Strings key{options.has("Node") ? each.node->name() : ""};
    for (const Column& column : columns) {
      if (column.field &&
          (options.has("exact") || std::ranges::count(amounts, column.field->value_key) == 0))
        key.push_back(each.values[column.field->value_key]);
    }
    const std::size_t group = group_of_key.try_emplace(std::move(key), groups.size()).first->second;
    groups.resize(group_of_key.size());
    groups[group].push_back(&each);
  }
  std::vector<FieldValues> rows(groups.size());
  std::ranges::transform(groups, rows.begin(), row_of);
  return query.print_rows("sinfo", columns, std::move(rows), "");
}

}  // namespace ramify::cmd::slurm
