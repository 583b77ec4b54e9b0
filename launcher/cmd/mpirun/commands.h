#pragma once

#include "base/text.h"
#include "launcher/spec/invocation_context.h"

// The commands that are compatible with the launchers of Open MPI and MPICH. Each returns its exit
// status.
namespace ramify::cmd::mpirun {

int mpirun(Words arguments, const spec::InvocationContext& caller);
int mpiexec(Words arguments, const spec::InvocationContext& caller);
// The hidden command "ramify count-topology", which mpirun runs on each host to count its cores.
int topology_command(Words arguments);

}  // namespace ramify::cmd::mpirun
