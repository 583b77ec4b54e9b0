#pragma once

#include <string_view>

#include "launcher/cmd/slurm/job_resolve.h"

// The options within a batch script: its #SBATCH lines, and the #PBS and #BSUB lines of a script
// that was written for PBS or LSF.
namespace ramify::cmd::slurm {

// Adds the script's options, and a warning for each kind of line that looks like a directive but is
// not read. #SBATCH lines override the others, which are left out if `ignores_pbs`.
void add_directives(HetJobOptions& job, std::string_view script, std::string_view name,
                    bool ignores_pbs = false);

// The options of sbatch that stand for one line of another manager's.
struct Translation {
  Strings options;
  Strings left_out;  // The words that have no counterpart, and may matter.
};
Result<Translation> translate_pbs(Words line);
Result<Translation> translate_bsub(Words line);

}  // namespace ramify::cmd::slurm
