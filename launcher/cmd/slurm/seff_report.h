#pragma once

#include <span>
#include <string>

#include "launcher/cmd/slurm/accounting_record.h"

// What seff prints.
namespace ramify::cmd::slurm {

std::string seff_report_of(const AccountedJob& accounted, sched::Time now);
// Some lines on those of an array's tasks that have ended. It is empty unless there are several.
std::string seff_summary_of(std::span<const AccountedJob> tasks, sched::Time now);

}  // namespace ramify::cmd::slurm
