#pragma once

#include "launcher/cmd/option_table.h"

namespace ramify::cmd::mpirun {

const OptionTable& mpirun_table();

// The parts of mpirun's table that tell which dialect a line is in.
std::span<const Option> open_mpi_only();
std::span<const Option> hydra_only();

}  // namespace ramify::cmd::mpirun
