#pragma once

// mpirun's options for the remote shell.

#include "launcher/cmd/mpirun/option_table.h"

namespace ramify::cmd::mpirun {

// Sets RAMIFY_SSH and RAMIFY_SSH_ARGS, by which every front end chooses the remote shell.
Status choose_remote_shell(const MpirunOptions& options, Strings& environment);

}  // namespace ramify::cmd::mpirun
