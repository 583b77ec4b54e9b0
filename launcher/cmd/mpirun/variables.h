#pragma once

#include "launcher/cmd/mpirun/command_line.h"

// The environment that mpirun gives its ranks. It does no I/O.
namespace ramify::cmd::mpirun {

// Sets which of the caller's variables each program gets, and adds those that options set and those
// that the peers' ranks have. `tasks` must have a program for each segment.
void read_variables(MpirunLine& line, const InvocationContext& caller, spec::Tasks& tasks);

// Hydra keeps GNU Fortran from buffering its output, unless the caller has decided that.
void unbuffer_fortran(const InvocationContext& caller, spec::Tasks& tasks);

}  // namespace ramify::cmd::mpirun
