#pragma once

#include "launcher/cmd/slurm/query.h"

namespace ramify::cmd::slurm {

// Answers "scontrol show". The operands are such as "job 17", "job=17" or "nodes".
Result<int> scontrol_show(Query& query, Words operands);

}  // namespace ramify::cmd::slurm
