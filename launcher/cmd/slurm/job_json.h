#pragma once

#include <span>

#include "launcher/cmd/slurm/job_row.h"
#include "launcher/cmd/slurm/json.h"

// Jobs and steps for the --json of squeue and scontrol. Each function gives a body for print_json.
namespace ramify::cmd::slurm {

Json jobs_json(std::span<const JobRow> rows, sched::Time now);
Json job_states_json(std::span<const JobRow> rows);  // For --only-job-state.
Json steps_json(std::span<const JobRow> rows, sched::Time now);

}  // namespace ramify::cmd::slurm
