#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/cpu_set.h"
#include "base/error.h"
#include "pmi/local_world.h"
#include "pmi/modex_policy.h"

struct hwloc_topology;

namespace ramify::pmi::pmix::server {

struct Settings {
  struct Program {
    std::vector<std::string> command;
    std::string directory;
  };

  std::string library;    // Its path, if the user chose one.
  std::string directory;  // Private, and removed when the step ends.
  bool oversubscribed = false;
  // The ranks map it, and need not each discover it.
  std::function<Result<hwloc_topology*>()> topology;
  std::vector<CpuSet> cpus;  // Where each local rank may run.
  bool pinned = false;
  ModexPolicy policy = ModexPolicy::by_size;
  std::vector<Program> programs;
  std::size_t spare_descriptors = 0;
};

struct RegistrationOptions {
  hwloc_topology* topology;
  bool with_all_nodes;         // Nothing will answer for them on demand.
  bool with_device_distances;  // Clients of PMIx 3 cannot start with them.
};

// Tells a running libpmix about the job and this host's ranks.
Status register_local_world(const LocalWorld& world, const Settings& settings,
                            RegistrationOptions options);
// The same for a world that has no rank here.
Status register_remote_world(const World& world);

}  // namespace ramify::pmi::pmix::server
