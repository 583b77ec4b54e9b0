#pragma once

#include "base/layout.h"
#include "launcher/client/job_record.h"

// The variables by which Slurm describes a job, as NAME=VALUE.
namespace ramify::client {

// These give only the variables that depend on where the job was placed.
std::vector<std::string> slurm_variables_of(const proto::Job& job);
std::vector<std::string> slurm_variables_of_script(const proto::Job& job);

// Renames each NAME to NAME_HET_GROUP_1, and to Slurm's older NAME_PACK_GROUP_1.
std::vector<std::string> for_component(std::span<const std::string> variables, std::size_t offset);

// How many ranks each node has room for: those asked for, or else one for each CPU.
Counts slots_of(const proto::Job& job);

}  // namespace ramify::client
