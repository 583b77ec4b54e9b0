#pragma once

#include "base/layout.h"
#include "launcher/client/job_record.h"

// The variables by which Slurm describes a job, as NAME=VALUE.
namespace ramify::client {

// Those that depend on where the job was put.
std::vector<std::string> slurm_variables_of(const proto::Job& job);
std::vector<std::string> slurm_variables_of_script(const proto::Job& job);

// Each NAME as NAME_HET_GROUP_1, and under its older name too.
std::vector<std::string> for_component(std::span<const std::string> variables, std::size_t offset);

// How many ranks each node has room for: those asked for, or else one for each CPU.
Counts slots_of(const proto::Job& job);

}  // namespace ramify::client
