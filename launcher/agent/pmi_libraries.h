#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// How a rank comes to load Ramify's libpmi and libpmi2 in place of Slurm's.
namespace ramify::agent {

// Reads the value of RAMIFY_LIBPMI, which is on unless the user has turned it off.
Result<bool> wants_pmi_libraries(std::optional<std::string_view> setting);

// Where they are installed. It is empty if they are not, or if a search path cannot name the place.
const std::string& pmi_library_directory();

// The variables that must change in a rank's environment.
std::vector<std::string> pmi_library_variables(std::span<const char* const> environment,
                                               std::string_view directory, bool is_wanted);

}  // namespace ramify::agent
