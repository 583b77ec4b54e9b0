#pragma once

#include <optional>

#include "base/error.h"
#include "launcher/spec/allocation.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::spec {

// How PBS, LSF or Grid Engine lets a job start processes on its nodes.
struct ManagerTools {
  std::string_view job_variable;  // The tools work only where this is set.
  std::string_view programs;      // In order of preference.
};

// The job of another resource manager, within which Ramify was started.
struct EnclosingJob {
  std::vector<Node> hosts;  // With their slots and CPUs.
  std::uint32_t gpus_per_host = 0;
  std::string srun;  // The path of Slurm's own srun, if this is a job of Slurm's.
  // PBS gives a slot to each MPI process, which may run this many threads.
  std::optional<std::uint32_t> threads_per_slot;
  ManagerTools tools;  // Unless it is a job of Slurm's.
};

// Returns nothing outside any job of Slurm, PBS, LSF or Grid Engine.
Result<std::optional<EnclosingJob>> find_enclosing_job(Environment environment);

// These two judge by the variables alone.
bool is_in_managers_job(Environment environment);
bool is_in_real_slurm(Environment environment);

}  // namespace ramify::spec
