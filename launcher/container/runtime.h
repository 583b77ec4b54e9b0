#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace ramify::container {

inline constexpr const char* runtime_variable = "RAMIFY_CONTAINER_RUNTIME";

// The tool that makes this host's containers.
struct Runtime {
  std::string path;
  bool is_apptainer = false;  // Otherwise it is bubblewrap.
  std::string search_path;    // For other tools.
};

// Takes the one that the caller's variable names, or else bubblewrap, which is faster, or else
// Apptainer. It looks in this process's PATH, and then in the caller's.
Result<Runtime> find_runtime(const std::vector<std::string>& environment);

// Adds the likely remedy to a runtime's own words.
std::string explain_runtime_failure(const std::string& errors);

}  // namespace ramify::container
