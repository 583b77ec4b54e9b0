#pragma once

#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/cmd/mpirun/mapping.h"
#include "launcher/resources/launch.h"

// The I/O with which mpirun places ranks: it reads the files that name hosts, and counts their
// cores.
namespace ramify::cmd::mpirun {

// `by_name` is the dialect of the name by which the command was called.
Result<spec::Placement> place_programs(const MpirunLine& line, const Mapping& mapping,
                                       Dialect by_name, resources::HeldAllocation& held,
                                       JobSpec& spec, const InvocationContext& caller);

}  // namespace ramify::cmd::mpirun
