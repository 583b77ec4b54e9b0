#pragma once

#include <cstdint>
#include <set>
#include <string_view>

#include "base/error.h"

// The values of the options with which 'ramify run', srun and mpirun outlive failures.
namespace ramify::cmd {

Result<std::uint32_t> parse_restarts(std::string_view text);
Result<std::uint32_t> parse_spares(std::string_view text);
// Such as "2,64".
Result<std::set<int>> parse_exit_statuses(std::string_view text);

}  // namespace ramify::cmd
