#pragma once

#include "base/text.h"

// The programs that the ranks of the doctor's test runs execute, as 'ramify probe NAME'.
namespace ramify::cmd::doctor::probes {

// These two print NAME=VALUE lines: the host's facts, and the libraries that a command loads.
Status probe_host(Words program);
Status probe_libraries(Words command);

// Each rank publishes a value, and checks its neighbours'.
Status probe_pmi(Words);
Status probe_pmix(Words);
// Loads the same libpmix as the agent would.
Status load_chosen_libpmix();
// Connects the ranks, one on each host, to each other, and reports each connection that fails.
Status probe_network(Words);

int probe_command(Words arguments);

}  // namespace ramify::cmd::doctor::probes
