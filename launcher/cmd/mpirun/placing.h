#pragma once

#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/cmd/mpirun/named_hosts.h"
#include "launcher/resources/launch.h"

// Places the ranks of mpirun, for which it may have to ask the hosts how many cores they have.
namespace ramify::cmd::mpirun {

// `by_name` is the dialect of the name by which the command was called.
Result<spec::Placement> place_programs(const MpirunLine& line, NamedHosts hosts, Dialect by_name,
                                       resources::HeldAllocation& held, JobSpec& spec,
                                       const InvocationContext& caller);

}  // namespace ramify::cmd::mpirun
