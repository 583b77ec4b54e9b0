#include <set>

#include "base/host_list.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/job_fields.h"
#include "launcher/cmd/slurm/node_fields.h"
#include "launcher/cmd/slurm/query_option_tables.h"

namespace ramify::cmd::slurm {
namespace {

// Nodes that differ only in these share a row, which shows the least with a '+'.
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

std::optional<Columns> sinfo_columns(QueryOptions& options) {
  if (options.overrides("Format", "format"))
    return options.read(
        "Format", [](std::string_view text) { return parse_field_list(text, "sinfo"); },
        exit_status::failure);
  if (!options.has("format")) options.set("format", default_format(options));
  return options.read(
      "format", [](std::string_view text) { return parse_format(text, "sinfo"); },
      exit_status::failure);
}

// Gathers the nodes that its columns cannot tell apart.
class Grouping {
 public:
  Grouping(const Columns& columns, const QueryOptions& options)
      : columns_(columns), is_by_node_(options.has("Node")), is_exact_(options.has("exact")) {}

  void add(const ListedNode& node, std::uint32_t place, FieldValues values) {
    std::vector<std::string> key{is_by_node_ ? node.name() : ""};
    for (const Column& column : columns_) {
      if (column.field && (is_exact_ || std::ranges::count(amounts, column.field->value_key) == 0))
        key.push_back(values[column.field->value_key]);
    }
    const auto [found, is_new] = places_.try_emplace(std::move(key), groups_.size());
    if (is_new) groups_.push_back({values});
    Group& group = groups_[found->second];
    group.nodes[place] = &node;
    for (const std::string_view amount : amounts)
      group.seen[amount].insert(std::stoull(values[amount]));
  }

  std::vector<FieldValues> rows() const {
    std::vector<FieldValues> all;
    for (const Group& group : groups_) {
      std::vector<const ListedNode*> nodes;
      nodes.reserve(group.nodes.size());
      for (const auto& [place, node] : group.nodes) nodes.push_back(node);
      FieldValues& row = all.emplace_back(totals_of(nodes));
      for (const auto& [amount, values] : group.seen)
        row[amount] = fmt::format("{}{}", *values.begin(), values.size() > 1 ? "+" : "");
      row.insert(group.values.begin(), group.values.end());
    }
    return all;
  }

 private:
  struct Group {
    FieldValues values;
    std::map<std::uint32_t, const ListedNode*> nodes;  // By place in the file.
    std::map<std::string_view, std::set<std::uint64_t>> seen;
  };

  const Columns& columns_;
  bool is_by_node_;
  bool is_exact_;
  std::map<std::vector<std::string>, std::size_t> places_;
  std::vector<Group> groups_;
};

bool is_wanted(const FieldValues& values, const QueryOptions& options,
               const std::optional<std::set<std::string>>& hosts) {
  const auto has_state = [&](const std::string& word) {
    return lowercase(word) == "all" || lowercase(word) == values.at("state") ||
           lowercase(word) == values.at("short_state");
  };
  return (!hosts || hosts->contains(values.at("host"))) &&
         (!options.has("states") || std::ranges::any_of(options.list("states"), has_state)) &&
         (!options.has("partition") ||
          std::ranges::count(options.list("partition"), values.at("partition")) > 0) &&
         (!options.has("list-reasons") || values.at("state").starts_with('d'));
}

Result<int> show_nodes(QueryOptions& options, const spec::InvocationContext& caller) {
  const auto columns = sinfo_columns(options);
  const auto hosts = options.read(
      "nodes",
      [](std::string_view text) {
        return expand_hosts(text).map(
            [](const auto& names) { return std::set(names.begin(), names.end()); });
      },
      exit_status::failure);
  if (const auto status = options.exit_early()) return *status;
  const auto listing = fetch_nodes(caller);
  if (!listing) return fail(listing.error());

  constexpr std::array<std::string_view, 7> state_order{"down", "drng",  "drain", "resv",
                                                        "mix",  "alloc", "idle"};
  using Order = std::array<std::size_t, 3>;
  std::map<Order, std::pair<std::uint32_t, FieldValues>> in_order;
  for (std::size_t number = 0; const auto& partition : listing->partitions()) {
    for (const std::uint32_t place : partition.nodes()) {
      const ListedNode& node = listing->nodes(static_cast<int>(place));
      FieldValues values = values_of(node);
      values.merge(values_of(partition));
      if (!is_wanted(values, options, hosts)) continue;
      const std::size_t state =
          std::ranges::find(state_order, values["short_state"]) - state_order.begin();
      in_order[options.has("Node") ? Order{place, number} : Order{number, state, place}] = {
          place, std::move(values)};
    }
    ++number;
  }
  Grouping grouping(*columns, options);
  for (auto& [order, entry] : in_order)
    grouping.add(listing->nodes(static_cast<int>(entry.first)), entry.first,
                 std::move(entry.second));
  std::vector<FieldValues> rows = grouping.rows();
  return sort_rows(rows, options.text("sort").value_or(""), "sinfo").map([&] {
    return print(date_line(options) + draw_rows(*columns, rows, !options.has("noheader")));
  });
}

}  // namespace

int sinfo(Words arguments, const spec::InvocationContext& caller) {
  QueryOptions options(sinfo_table);
  options.add_variables(caller.environment);
  for (const std::string& operand : options.add_mixed_words(arguments))
    options.fail(fmt::format("unexpected {}. See 'sinfo --help'", quote(operand)));
  return status_or_report(show_nodes(options, caller));
}

}  // namespace ramify::cmd::slurm
