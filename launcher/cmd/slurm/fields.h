#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

// The output fields of squeue and sinfo, and how they are sorted and laid out in columns.
namespace ramify::cmd::slurm {

// The value of one field in one row.
struct Cell {
  explicit Cell(std::string_view shown, std::int64_t rank = 0) : text(shown), order(rank) {}
  explicit Cell(std::integral auto number)
      : text(std::to_string(+number)), order(static_cast<std::int64_t>(number)) {}

  std::string text;
  std::int64_t order;     // Rows are sorted by this, and then by the text.
  bool is_whole = false;  // It overflows a right-aligned column, where others are cut.
};

inline Cell whole(Cell cell) {
  cell.is_whole = true;
  return cell;
}
// Slurm prints "(null)" for most values that were never set.
inline std::string or_null(std::string_view text, std::string_view absent = "(null)") {
  return std::string(text.empty() ? absent : text);
}
// A stored time. One that is not known sorts last.
Cell timestamp_cell(std::int64_t stored, std::string_view otherwise = "N/A");

enum class FieldKind : std::uint8_t {
  plain,
  users_text,  // It may hold anything, and so the separator of the columns.
  total,       // In sinfo, it sums up the nodes of a row.
  amount,      // In sinfo, nodes that differ in it share a row, except with --exact.
};

struct FieldName {
  char letter;             // As in --format, or a space if it has none.
  std::string_view names;  // As in --Format.
  std::string_view heading;
  FieldKind kind;
};
using FieldNames = std::vector<FieldName>;

// A field's value is a constant, or else comes from a lambda that captures nothing.
template <class Row>
class Field : public FieldName {
 public:
  constexpr Field(char code, std::string_view spellings, std::string_view title, const char* value)
      : FieldName{code, spellings, title, FieldKind::plain}, constant_(value) {}
  template <std::invocable<const Row&> Read>
  constexpr Field(char code, std::string_view spellings, std::string_view title, Read /*read*/,
                  FieldKind its_kind = FieldKind::plain)
      : FieldName{code, spellings, title, its_kind},
        read_([](const Row& row) { return Cell(Read()(row)); }) {}

  Cell value_in(const Row& row) const { return read_ ? read_(row) : Cell(constant_); }

 private:
  std::string_view constant_;
  Cell (*read_)(const Row&) = nullptr;
};

template <class Row>
FieldNames names_of(std::span<const Field<Row>> fields) {
  return {fields.begin(), fields.end()};
}

struct Column {
  std::optional<std::size_t> field;  // An index of the fields. Unset for literal text alone.
  std::size_t width = 0;
  bool is_right_aligned = false;
  bool fits_values = false;  // It grows to hold its widest value.
  std::string suffix;
};
using Columns = std::vector<Column>;

struct SortKey {
  std::size_t field;
  bool is_reversed;
};

// Parses a format such as "%.8i %j", or "%all".
Result<Columns> parse_format(std::string_view text, const FieldNames& fields);
// Parses a list such as "jobid,name:.30|".
Result<Columns> parse_field_list(std::string_view text, const FieldNames& fields);
// Parses keys such as "P,-t": the letters of fields, where a minus sign reverses the order.
Result<std::vector<SortKey>> parse_sort_keys(std::string_view text, const FieldNames& fields);

// The text of --helpformat, and that of --helpFormat.
std::string list_letters(const FieldNames& fields);
std::string list_names(const FieldNames& fields);

struct TableLayout {
  FieldNames fields;
  Columns columns;
  std::vector<SortKey> sort_keys;
  bool has_heading = true;
};

using CellReader = std::function<Cell(std::size_t row, std::size_t field)>;
std::string draw_table(TableLayout layout, std::size_t rows, const CellReader& read);

template <class Row>
std::string draw_table(TableLayout layout, std::span<const Field<Row>> fields,
                       const std::vector<Row>& rows) {
  return draw_table(std::move(layout), rows.size(), [&](std::size_t row, std::size_t field) {
    return fields[field].value_in(rows[row]);
  });
}

}  // namespace ramify::cmd::slurm
