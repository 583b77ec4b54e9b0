#pragma once

#include "launcher/cmd/slurm/job_option_tables.h"

// The options that name trackable resources, which Slurm has had since 23.02.
namespace ramify::cmd::slurm {

struct TresPerTask {
  std::string cpus;    // As for --cpus-per-task.
  std::string gpus;    // As for --gpus-per-task.
  std::string others;  // As they were written, between commas.

  // "cpu=4,gres/gpu:a100=1,license/x=2". Releases before 24.05 write a colon for the '='.
  static TresPerTask parse(std::string_view text);
};

// Turns --tres-per-task and --tres-bind into the older options that say the same. Returns the
// resources for each task that are neither CPUs nor GPUs.
std::string read_tres(JobOptions& options);
// For where Ramify hands out the resources.
void refuse_other_tres(std::string_view others, JobOptions& options);

}  // namespace ramify::cmd::slurm
