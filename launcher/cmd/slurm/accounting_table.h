#pragma once

#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/accounting_option_tables.h"

// The tables that sacct, sstat, sacctmgr and sshare print: how a list of fields is read, and how
// their values are laid out in columns or between delimiters.
namespace ramify::cmd::slurm {

// What a field holds, which decides what becomes of a value that does not fit.
enum class Content {
  word,       // It is cut, and ends in '+'.
  user_text,  // The same. It also loses its control characters, and any delimiter.
  number,     // It overflows its column. A duration is a number too.
  timestamp,  // It is replaced by '#'s.
};

template <class Row>
struct TableField {
  std::string_view names;
  int width;  // A negative width aligns to the left, and 0 fits any value.
  Content content = Content::word;
  std::string (*value)(const Row&) = nullptr;  // Null if the field is always empty.
  std::string_view own_heading;                // Empty if the first name is the heading.

  std::string_view name() const { return names.substr(0, names.find(' ')); }
  std::string_view heading() const { return own_heading.empty() ? name() : own_heading; }
};

template <class Row>
using TableFields = std::vector<TableField<Row>>;

struct TableStyle {
  bool has_heading = true;
  std::optional<std::string> delimiter;  // Unset for columns of fixed widths.
  bool ends_with_delimiter = false;
};

TableStyle read_table_style(const AccountingOptions& options);
// Returns the items of every occurrence of the option, since repeated options add up.
Strings items_of(const AccountingOptions& options, AccountingOption option);
// Whether `name` is among `wanted`, in any case. An empty list wants every name.
bool is_wanted(const Strings& wanted, std::string_view name);

// Finds the entry that has this name, or else the first with a name that begins so. Case is
// ignored.
std::optional<std::size_t> find_by_prefix(std::string_view name,
                                          std::span<const std::string_view> entries);
// Reads the width of "JobName%-30".
std::optional<int> requested_width(std::string_view item);
Error unknown_field(std::string_view name, std::span<const std::string_view> entries);
// Lays the names out as --helpformat does.
std::string draw_names(std::span<const std::string_view> names);
std::string draw_heading(std::string_view heading, int width, const TableStyle& style);
std::string draw_cell(std::string value, int width, Content content, const TableStyle& style);
void end_line(std::string& table, const TableStyle& style);

template <class Row>
std::vector<std::string_view> names_of(const TableFields<Row>& fields) {
  std::vector<std::string_view> names;
  names.reserve(fields.size());
  for (const TableField<Row>& field : fields) names.push_back(field.names);
  return names;
}

// Reads a list such as "jobid,JobName%-30,ALL".
template <class Row>
Result<TableFields<Row>> choose_fields(std::string_view list, const TableFields<Row>& fields) {
  const auto names = names_of(fields);
  TableFields<Row> chosen;
  for (const std::string_view item : words(list, ",")) {
    const std::string_view name = trim(item.substr(0, item.find('%')));
    std::span<const TableField<Row>> named = fields;
    if (lowercase(name) != "all") {
      const auto index = find_by_prefix(name, names);
      if (!index) return fail(unknown_field(name, names));
      named = named.subspan(*index, 1);
    }
    for (const TableField<Row>& field : named)
      chosen.emplace_back(field).width = requested_width(item).value_or(field.width);
  }
  return chosen;
}

template <class Row>
std::string draw_table(const TableFields<Row>& fields, const std::vector<Row>& rows,
                       const TableStyle& style) {
  std::string table;
  if (style.has_heading) {
    for (const auto& field : fields) table += draw_heading(field.heading(), field.width, style);
    end_line(table, style);
  }
  if (style.has_heading && !style.delimiter) {
    for (const auto& field : fields) table += std::string(std::abs(field.width), '-') + ' ';
    end_line(table, style);
  }
  for (const Row& row : rows) {
    for (const auto& field : fields)
      table += draw_cell(field.value ? field.value(row) : "", field.width, field.content, style);
    end_line(table, style);
  }
  return table;
}

}  // namespace ramify::cmd::slurm
