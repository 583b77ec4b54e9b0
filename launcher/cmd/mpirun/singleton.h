#pragma once

// The mpiexec that a singleton starts. A program of MPICH's or Intel MPI's that has no launcher
// runs "mpiexec -pmi_args PORT INTERFACE KEY PID" when it first needs one, and waits on that port.
// The result is an ordinary step of one rank, the singleton proxy.

#include <functional>

#include "launcher/cmd/parsed_options.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/placement.h"

namespace ramify::cmd::mpirun {

inline constexpr const char* singleton_proxy_command = "singleton-proxy";

bool is_singletons_line(Words arguments);

// Has `run` launch the step, from the arguments with the proxy added as their program.
int serve_singleton(Words arguments, const spec::InvocationContext& caller,
                    const std::function<int(Words)>& run);

// Moves the step's one rank to this machine, which it adds to the allocation if need be. The other
// nodes remain for spawns.
Result<spec::Placement> place_beside_singleton(spec::JobSpec& spec, spec::Allocation& allocation,
                                               const spec::InvocationContext& caller);

}  // namespace ramify::cmd::mpirun
