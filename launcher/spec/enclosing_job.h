#pragma once

#include <optional>

#include "base/error.h"
#include "launcher/spec/allocation.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::spec {

enum class ResourceManager { slurm, pbs, lsf, grid_engine };

// The manager in whose job the caller runs, judged by the environment alone.
std::optional<ResourceManager> manager_of(Environment environment);

// The job of another resource manager, within which Ramify was started.
struct EnclosingJob {
  std::vector<Node> hosts;  // With their slots and CPUs.
  std::uint32_t gpus_per_host = 0;
  std::string srun;  // The path of Slurm's own srun, if this is a job of Slurm's.
  // PBS gives a slot to each MPI process, which may run this many threads.
  std::optional<std::uint32_t> threads_per_slot;
};

// Returns nothing outside any job of Slurm, PBS, LSF or Grid Engine.
Result<std::optional<EnclosingJob>> find_enclosing_job(Environment environment);

bool is_in_real_slurm(Environment environment);

}  // namespace ramify::spec
