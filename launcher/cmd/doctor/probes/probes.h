#pragma once

#include <span>
#include <string>

#include "base/error.h"

// What the ranks of the doctor's trials run, as 'ramify probe NAME'.
namespace ramify::cmd::doctor::probes {

using Operands = std::span<const std::string>;

// These print lines NAME=VALUE. The first takes the program's name, and the second runs it.
Status probe_host(Operands program);
Status probe_libraries(Operands command);

// Each rank publishes a value, and checks its neighbours'.
Status probe_pmi(Operands);
Status probe_pmix(Operands);
// The one that the agent uses.
Status load_chosen_libpmix();
// With one rank on each host. Prints a line for each connection that could not be made.
Status probe_network(Operands);

int probe_command(Operands arguments);

}  // namespace ramify::cmd::doctor::probes
