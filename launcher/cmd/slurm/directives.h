#pragma once

#include "launcher/cmd/slurm/het_job.h"

namespace ramify::cmd::slurm {

// The words of a line, with quotes and backslashes as in a shell. A bare '#' ends it.
Result<std::vector<std::string>> shell_words(std::string_view line);

// Adds the options of a script's #SBATCH lines. Returns a warning for each kind of line that looks
// like one, and is not read.
std::vector<std::string> add_directives(HetJobOptions& job, std::string_view script,
                                        std::string_view name);

}  // namespace ramify::cmd::slurm
