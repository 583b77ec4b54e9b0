#pragma once

#include <span>
#include <string>

#include "launcher/controller/job_manager.h"

// The responses to queries: JSON for Ramify's own commands, and listings for Slurm's.
namespace ramify::controller {

// With `folds`, the tasks of an array that wait for the same thing share an entry.
std::string report_jobs(const JobManager& manager, std::span<const proto::Job> jobs, bool folds);
std::string report_explanation(const JobManager& manager, const proto::Job& job);
std::string report_nodes(const JobManager& manager);
std::string report_reservations(const JobManager& manager);
std::string report_plan(const JobManager& manager);

// Each component of a job has an entry, unless the selection names only others of them.
proto::Listing list_jobs(const JobManager& manager, std::span<const proto::Job> jobs,
                         const JobSelection& selection);

// "job 42 waits for job 41, on nodes that it needs".
std::string describe_wait(const JobManager& manager, const proto::Job& job);

}  // namespace ramify::controller
