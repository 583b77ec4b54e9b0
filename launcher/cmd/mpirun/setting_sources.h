#pragma once

// Finds and reads the variables and files that the launchers of Open MPI, MPICH and Intel MPI
// would.

#include <string>
#include <vector>

#include "launcher/cmd/mpirun/settings.h"

namespace ramify::cmd::mpirun {

// Gives the sources for a line with these options, in order of precedence. `by_name` is the
// launcher that the command's name suggests. Errors go to `typed`.
std::vector<SettingSource> read_setting_sources(MpirunOptions& typed, Words environment,
                                                Dialect by_name);

// The one file of defaults that Hydra reads, which may also hold the programs, or else "".
std::string find_hydra_file(Words environment);

}  // namespace ramify::cmd::mpirun
