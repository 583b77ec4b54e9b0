#pragma once

// What mpirun's peers do when ranks end: which exits the other ranks survive, whether buffered
// output does, and which signals reach the ranks.

#include <optional>

#include "launcher/cmd/mpirun/mapping.h"
#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/spec/job_spec.h"

namespace ramify::cmd::mpirun {

// Sets the peer's defaults, and reads --forward-signals and --stream-buffering. `implied` is the
// dialect that the line shows, if it does, and `by_name` that of the command's name.
void read_endings(MpirunOptions& options, std::optional<Dialect> implied, Dialect by_name,
                  spec::JobSpec& spec);

}  // namespace ramify::cmd::mpirun
