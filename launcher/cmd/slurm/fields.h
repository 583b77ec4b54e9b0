#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

// The output fields of squeue, sinfo and sacct, and how they are laid out in columns.
namespace ramify::cmd::slurm {

// The values of a job, a step or some nodes as Slurm would print them, by Field::value_key.
using FieldValues = std::map<std::string_view, std::string>;

struct Field {
  char letter;             // As in --format, or a space if it has none.
  std::string_view names;  // As in --Format.
  std::string_view heading;
  std::string_view value_key;
  std::uint32_t width = 0;  // The default in sacct.
};

std::span<const Field> fields_of(std::string_view command);

struct Column {
  std::optional<Field> field;  // Unset for a column of literal text.
  std::uint32_t width = 0;
  bool is_right_aligned = false;
  std::string suffix;
};
using Columns = std::vector<Column>;

// Parses a format such as "%.8i %j".
Result<Columns> parse_format(std::string_view text, std::string_view command);
// Parses "jobid,name:.30 " for squeue and sinfo, and "JobID,JobName%-30" for sacct.
Result<Columns> parse_field_list(std::string_view text, std::string_view command);

std::string draw_rows(const Columns& columns, std::span<const FieldValues> rows, bool with_heading);
// `keys` is such as "P,-t": the letters of fields, where a minus sign reverses the order.
Status sort_rows(std::vector<FieldValues>& rows, std::string_view keys, std::string_view command);

}  // namespace ramify::cmd::slurm
