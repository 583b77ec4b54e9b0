#pragma once

// Finds and reads the variables and files that the launchers of Open MPI, MPICH and Intel MPI
// would.

#include <string>
#include <vector>

#include "launcher/cmd/mpirun/settings.h"

namespace ramify::cmd::mpirun {

// Gives the sources for the line, in order of precedence. `by_name` is the
// launcher that the command's name suggests. Errors go to `line.all`.
std::vector<SettingSource> read_setting_sources(MpirunLine& line, Words environment,
                                                Dialect by_name);

// The one file of defaults that Hydra reads, which may also hold the programs, or else "".
std::string find_hydra_file(Words environment);

}  // namespace ramify::cmd::mpirun
