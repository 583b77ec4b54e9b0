#pragma once

#include "launcher/cmd/slurm/accounting_record.h"
#include "launcher/cmd/slurm/json.h"

namespace ramify::cmd::slurm {

// Gives an element of "jobs" in 'sacct --json'. It has every key of Slurm's, and those for which
// Ramify records nothing have Slurm's empty values.
Json accounting_json_of(const AccountedJob& accounted);

}  // namespace ramify::cmd::slurm
