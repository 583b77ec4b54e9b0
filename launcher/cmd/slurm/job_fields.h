#pragma once

#include <span>

#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/job_row.h"

// The output fields of squeue, with Slurm's letters, names, headings and empty values.
namespace ramify::cmd::slurm {

std::span<const Field<JobRow>> job_fields();
// The fields of --steps. Those of jobs follow them, so a step can also show its job's values.
std::span<const Field<JobRow>> step_fields();

}  // namespace ramify::cmd::slurm
