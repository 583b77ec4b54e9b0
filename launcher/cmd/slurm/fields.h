#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

// The columns of squeue, sinfo and sacct.
namespace ramify::cmd::slurm {

// What is known of a job, a step or some nodes, as Slurm would print it.
using FieldValues = std::map<std::string_view, std::string>;

struct Field {
  char letter;             // For '%', or a space.
  std::string_view names;  // For a list.
  std::string_view heading;
  std::string_view value_key;
  std::uint32_t width = 0;  // For sacct.
};

std::span<const Field> fields_of(std::string_view command);
std::string manual_of_fields(std::string_view command);

struct Column {
  std::optional<Field> field;  // Unset for text alone.
  std::uint32_t width = 0;
  bool is_right_aligned = false;
  std::string suffix;
};
using Columns = std::vector<Column>;

// "%.8i %j".
Result<Columns> parse_format(std::string_view text, std::string_view command);
// "jobid,name:.30 " for squeue and sinfo; "JobID,JobName%-30" for sacct.
Result<Columns> parse_field_list(std::string_view text, std::string_view command);

std::string draw_rows(const Columns& columns, std::span<const FieldValues> rows, bool with_heading);
// "P,-t": by those letters' fields.
Status sort_rows(std::vector<FieldValues>& rows, std::string_view keys, std::string_view command);

}  // namespace ramify::cmd::slurm
