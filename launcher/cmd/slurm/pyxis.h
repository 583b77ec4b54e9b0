#pragma once

#include <optional>

#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/spec/container.pb.h"

namespace ramify::cmd::slurm {

// Reads the options that NVIDIA's pyxis adds to srun and sbatch. Errors are recorded in `options`.
std::optional<proto::Container> read_container(JobOptions& options);

}  // namespace ramify::cmd::slurm
