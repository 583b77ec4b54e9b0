#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "launcher/client/task_indexes.h"
#include "launcher/controller/records.h"

// Parsers for the values of --array and --dependency.
namespace ramify::controller {

inline constexpr std::size_t max_array_tasks = 4'000'001;  // As in Slurm.
// A range of tasks has evenly rising indexes, and takes one record.
inline constexpr std::size_t max_task_ranges = 100'000;
inline constexpr std::size_t max_dependencies = 10'000;

// In the order of Dependency::Kind.
inline constexpr std::array<std::string_view, 6> dependency_kinds{
    "afterany", "afterok", "afternotok", "singleton", "after", "aftercorr"};

struct ArraySpec {
  client::TaskIndexes indexes;
  std::uint32_t throttle = 0;
};

// "0-15", "1,3,8-20:4", "1-100%5".
Result<ArraySpec> parse_array(std::string_view text);

// What a job depends on. The parser gives the names, and JobFinder adds the ids and the rest.
struct DependencySpec {
  std::vector<Dependency> list;
  bool one_is_enough = false;
  RangeSet<JobId> failed_jobs;
  std::map<std::string, client::TaskIndexes> arrays;  // Those that aftercorr names.

  // Divides the tasks of an array into ranges whose dependencies one record can hold.
  Result<std::vector<client::IndexRange>> divide(const client::TaskIndexes& tasks) const;
  // Replaces the dependencies of a job, or of the tasks of one such range.
  void apply_to(proto::Job& job) const;
};

// "afterok:17:18,singleton". With '?' in place of ',', any one will do.
Result<DependencySpec> parse_dependencies(std::string_view text);

// "afterok:17".
std::string format_dependency(const Dependency& dependency);

}  // namespace ramify::controller
