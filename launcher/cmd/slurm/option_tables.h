#pragma once

#include "launcher/cmd/option_table.h"

namespace ramify::cmd::slurm {

const OptionTable& srun_table();
const OptionTable& sbatch_table();
const OptionTable& salloc_table();
const OptionTable& squeue_table();
const OptionTable& sinfo_table();
const OptionTable& sacct_table();
const OptionTable& scancel_table();
const OptionTable& sbcast_table();
const OptionTable& scontrol_table();

}  // namespace ramify::cmd::slurm
