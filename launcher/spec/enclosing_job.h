#pragma once

#include <optional>
#include <span>

#include "base/error.h"
#include "launcher/spec/allocation.h"

namespace ramify::spec {

enum class ResourceManager { slurm, pbs, lsf, grid_engine };

// The manager in whose job the caller runs, judged by the environment alone.
std::optional<ResourceManager> manager_of(std::span<const std::string> environment);

// The job of another resource manager, within which Ramify was started.
struct EnclosingJob {
  std::vector<Node> hosts;  // With their slots and CPUs.
  std::uint32_t gpus_per_host = 0;
  std::string srun;  // The path of Slurm's own srun, if this is a job of Slurm's.
  // PBS gives a slot to each MPI process, which may run this many threads.
  std::optional<std::uint32_t> threads_per_slot;
};

// Returns nothing outside any job of Slurm, PBS, LSF or Grid Engine.
Result<std::optional<EnclosingJob>> find_enclosing_job(std::span<const std::string> environment);

// The same job as it is first offered to a step whose ranks have so many CPUs each. In PBS each
// rank then takes one slot, so that ranks spread over the nodes as the node file has them.
EnclosingJob with_a_slot_for_each_rank(EnclosingJob job, std::uint32_t cpus_per_rank);

bool is_in_real_slurm(std::span<const std::string> environment);

}  // namespace ramify::spec
