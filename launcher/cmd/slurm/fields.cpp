#include "launcher/cmd/slurm/fields.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <set>

#include "base/text.h"
#include "launcher/cmd/slurm/time_format.h"

namespace ramify::cmd::slurm {
namespace {

constexpr std::size_t max_column_width = 4096;
constexpr std::string_view field_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

std::optional<std::size_t> find_letter(char letter, const FieldNames& fields) {
  const auto found = std::ranges::find(fields, letter, &FieldName::letter);
  if (found == fields.end() || letter == ' ') return std::nullopt;
  return found - fields.begin();
}

Result<std::size_t> find_field_name(std::string_view name, const FieldNames& fields) {
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    for (const std::string_view each : words(fields[i].names)) {
      if (lowercase(each) == lowercase(name)) return i;
      names.push_back(each);
    }
  }
  const auto meant = suggest_spelling(name, names);
  return fail("there is no field {}. {}", quote(name),
              meant ? fmt::format("Did you mean {}?", *meant) : "--helpFormat lists them");
}

std::size_t width_in(std::string_view figures) {
  return std::min(parse_number<std::size_t>(figures).value_or(0), max_column_width);
}

Columns all_lettered_columns(const FieldNames& fields) {
  Columns columns;
  for (const char letter : field_letters) {
    if (const auto field = find_letter(letter, fields))
      columns.push_back({.field = field, .suffix = "|"});
  }
  columns.back().suffix.clear();
  return columns;
}

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U; }

// Widths count the characters of UTF-8, so that none is cut in half.
std::string fit_to_column(std::string text, const Column& column, bool is_whole) {
  if (column.width == 0) return text;
  const bool is_cut = !is_whole || !column.is_right_aligned;
  std::size_t length = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!starts_character(text[i])) continue;
    if (length == column.width) return is_cut ? text.substr(0, i) : text;
    ++length;
  }
  const std::string padding(column.width - length, ' ');
  return column.is_right_aligned ? padding + text : text + padding;
}

// The characters on which a reader of these columns splits them. A blank, a slash or a dot between
// two fields may as well be meant to join them, so it does not count.
std::string separators_of(const Columns& columns) {
  std::string separators;
  for (const Column& column : columns) {
    for (const char c : column.suffix) {
      if (std::string_view("|,;^").find(c) != npos) separators += c;
    }
  }
  return separators;
}

std::vector<std::size_t> sorted_rows(const TableLayout& layout, std::size_t rows,
                                     const CellReader& read) {
  std::vector<std::size_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (const SortKey& key : std::views::reverse(layout.sort_keys)) {
    std::vector<Cell> cells;
    cells.reserve(rows);
    for (std::size_t row = 0; row < rows; ++row) cells.push_back(read(row, key.field));
    std::ranges::stable_sort(order, [&](std::size_t left, std::size_t right) {
      const Cell& a = cells[key.is_reversed ? right : left];
      const Cell& b = cells[key.is_reversed ? left : right];
      return a.order != b.order ? a.order < b.order
                                : strverscmp(a.text.c_str(), b.text.c_str()) < 0;
    });
  }
  return order;
}

std::string draw_line(const TableLayout& layout, std::string_view separators,
                      const std::function<Cell(std::size_t)>& cell_of) {
  std::string line;
  for (const Column& column : layout.columns) {
    if (column.field) {
      const Cell cell = cell_of(*column.field);
      std::string text = printable(cell.text);
      if (layout.fields[*column.field].kind == FieldKind::users_text)
        std::ranges::replace_if(text, [&](char c) { return separators.find(c) != npos; }, '_');
      line += fit_to_column(std::move(text), column, cell.is_whole);
    }
    line += column.suffix;
  }
  return line + '\n';
}

}  // namespace

Cell timestamp_cell(std::int64_t stored, std::string_view otherwise) {
  return Cell(format_timestamp(stored, otherwise), stored == 0 ? INT64_MAX : stored);
}

Result<Columns> parse_format(std::string_view text, const FieldNames& fields) {
  if (lowercase(text) == "%all") return all_lettered_columns(fields);
  Columns columns(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%' || text.substr(i).starts_with("%%")) {
      columns.back().suffix += text[i] == '%' ? text[++i] : text[i];
      continue;
    }
    const std::size_t letter = text.find_first_not_of(".#-0123456789", i + 1);
    if (letter == npos) return fail("{} ends within a field", quote(text));
    const auto field = find_letter(text[letter], fields);
    if (!field) {
      return fail("there is no field {}. --helpformat lists them",
                  quote(text.substr(i, letter - i + 1)));
    }
    const std::string_view size = text.substr(i + 1, letter - i - 1);
    const std::size_t figures = std::min(size.find_first_of(digits), size.size());
    columns.push_back(
        {field, width_in(size.substr(figures)), size.starts_with('.'), size.find('#') != npos});
    i = letter;
  }
  return columns;
}

Result<Columns> parse_field_list(std::string_view text, const FieldNames& fields) {
  constexpr std::size_t default_width = 20;
  Columns columns;
  for (const std::string_view item : words(text, ",")) {
    const std::size_t colon = item.find(':');
    const auto field = find_field_name(trim(item.substr(0, colon)), fields);
    if (!field) return fail(field.error());
    Column& column = columns.emplace_back(Column{*field, default_width});
    if (colon == npos) continue;
    std::string_view size = item.substr(colon + 1);
    column.is_right_aligned = size.starts_with('.');
    size.remove_prefix(size.starts_with('-') || size.starts_with('.') ? 1 : 0);
    const std::size_t end = std::min(size.find_first_not_of(digits), size.size());
    column.width = width_in(size.substr(0, end));
    column.suffix = size.substr(end);
  }
  return columns;
}

Result<std::vector<SortKey>> parse_sort_keys(std::string_view text, const FieldNames& fields) {
  std::vector<SortKey> keys;
  for (const std::string_view item : words(text, ", ")) {
    if (lowercase(item).ends_with("cluster")) continue;  // All rows have the same.
    for (std::size_t i = 0; i < item.size(); ++i) {
      if (item[i] == '+' || item[i] == '-') continue;
      const auto field = find_letter(item[i], fields);
      if (!field) {
        return fail("Invalid sort specification: {}. --helpformat lists the letters",
                    quote(item.substr(i, 1)));
      }
      keys.push_back({*field, i > 0 && item[i - 1] == '-'});
    }
  }
  return keys;
}

std::string list_letters(const FieldNames& fields) {
  std::string text;
  for (const char letter : field_letters) {
    if (const auto field = find_letter(letter, fields))
      text += fmt::format("%{}    {}\n", letter, fields[*field].heading);
  }
  return text;
}

std::string list_names(const FieldNames& fields) {
  std::set<std::string_view> names;
  for (const FieldName& field : fields) {
    for (const std::string_view name : words(field.names)) names.insert(name);
  }
  return join(names, "\n") + '\n';
}

std::string draw_table(TableLayout layout, std::size_t rows, const CellReader& read) {
  for (Column& column : layout.columns) {
    if (!column.fits_values) continue;
    column.width = std::max(column.width, layout.fields[*column.field].heading.size());
    for (std::size_t row = 0; row < rows; ++row)
      column.width = std::max(column.width, read(row, *column.field).text.size());
  }
  std::string text;
  if (layout.has_heading) {
    text = draw_line(layout, "", [&](std::size_t field) {
      const std::string_view heading = layout.fields[field].heading;
      return heading.starts_with("NODELIST") ? whole(Cell(heading)) : Cell(heading);
    });
  }
  const std::string separators = separators_of(layout.columns);
  for (const std::size_t row : sorted_rows(layout, rows, read))
    text += draw_line(layout, separators, [&](std::size_t field) { return read(row, field); });
  return text;
}

}  // namespace ramify::cmd::slurm
