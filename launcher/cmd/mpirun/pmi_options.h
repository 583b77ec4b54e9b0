#pragma once

// The options of mpirun that concern PMI: how ranks reach it, and the universe size that it gives.

#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/spec/job_spec.h"

namespace ramify::cmd::mpirun {

// `oversubscribes` says that the user has allowed more ranks than slots. The tasks must
// have their programs already. Errors go to `options`.
void read_pmi_options(MpirunOptions& options, bool oversubscribes, spec::Tasks& tasks);

}  // namespace ramify::cmd::mpirun
