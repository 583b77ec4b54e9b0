#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "launcher/cmd/mpirun/mapping.h"
#include "launcher/spec/invocation_context.h"

// The commands that are compatible with the launchers of Open MPI and MPICH.
namespace ramify::cmd::mpirun {

struct Command {
  std::string_view name;
  Dialect dialect;
  bool is_certain;           // No other family has the name, so options cannot change the dialect.
  std::string_view release;  // Of Open MPI, as --version names it.
};

// Null if no command has the name.
const Command* find_command(std::string_view name);
// Returns the exit status.
int run_command(const Command& command, Words arguments, const spec::InvocationContext& caller);

// Tools choose their options by the words in these texts, so they name the imitated launcher too.
std::string version_of(const Command& command);
std::string hydra_build_details();

// The hidden command "ramify count-topology", which mpirun runs on each host to count its cores.
int topology_command(Words arguments);

}  // namespace ramify::cmd::mpirun
