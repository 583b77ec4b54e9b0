#pragma once

#include <string>
#include <vector>

#include "launcher/client/job_record.h"

// The small languages of --array and --dependency.
namespace ramify::controller {

inline constexpr std::size_t max_array_tasks = 100'000;
inline constexpr std::size_t max_dependencies = 10'000;

struct ArraySpec {
  std::vector<std::uint32_t> indexes;  // Ascending, each once.
  std::uint32_t throttle = 0;
};

// "0-15", "1,3,8-20:4", "1-100%5".
Result<ArraySpec> parse_array(std::string_view text);

struct DependencySpec {
  std::vector<proto::Dependency> list;  // With names, and no ids yet.
  bool one_is_enough = false;
};

// "afterok:17:18,singleton". With '?' in place of ',', any one will do.
Result<DependencySpec> parse_dependencies(std::string_view text);

// "afterok:17".
std::string format_dependency(const proto::Dependency& dependency);

}  // namespace ramify::controller
