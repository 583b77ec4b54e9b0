#pragma once

#include <optional>

#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/spec/hostfile.h"

// Tells for which launcher a command line was written. It does no I/O.
namespace ramify::cmd::mpirun {

// Whether there is an option, or a spelling of one, that only this launcher takes.
bool has_spelling_of(const MpirunOptions& options, Dialect dialect);

// What the options say, and the hostfiles that have been read into `table`.
std::optional<Dialect> implied_dialect(const MpirunLine& line, const spec::HostTable& table = {});

// Whether the line has an option that only Intel's Hydra takes, or the caller has set up Intel MPI.
// It matters only for a line that is not Open MPI's.
bool is_for_intel(const MpirunLine& line, Words environment);

}  // namespace ramify::cmd::mpirun
