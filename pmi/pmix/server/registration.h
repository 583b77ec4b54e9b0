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

// What the agent tells the PMIx server about this host, for registration with libpmix.
struct Settings {
  struct Program {
    std::vector<std::string> command;
    std::string directory;
    std::string process_set;  // The name of a set that holds its ranks, or empty.
  };

  std::string library;      // The path of libpmix, if the user chose one.
  std::string data_stores;  // The ranks' value of PMIX_MCA_gds.
  std::string directory;    // Private, and removed when the step ends.
  bool oversubscribed = false;
  // libpmix shares this with the ranks, so that they need not each discover it.
  std::function<Result<hwloc_topology*>()> topology;
  std::vector<CpuSet> cpus;  // Where each local rank may run.
  bool pinned = false;
  ModexPolicy policy = ModexPolicy::by_size;
  std::vector<Program> programs;
  std::size_t spare_descriptors = 0;
  bool survives = false;         // Fences go on without ranks that die.
  bool appears_as_root = false;  // In their container, the ranks have the ids 0.
};

struct RegistrationOptions {
  hwloc_topology* topology;
  bool with_all_nodes;         // Needed if no relay answers for other nodes.
  bool with_all_ranks;         // Needed by a dstore.
  bool with_device_distances;  // Clients of PMIx 3 cannot unpack these.
};

// Registers the namespace and this host's ranks with libpmix, which must be running.
Status register_local_world(const LocalWorld& world, const Settings& settings,
                            RegistrationOptions options);
// The variables by which ranks find the files of a dstore, once their world is registered.
std::vector<std::string> dstore_variables(const LocalWorld& world);
// libpmix counts one local rank fewer for each client that it loses, and would then never complete
// a fence of the rank's next program. This restores the count.
Status restore_local_size(const LocalWorld& world, std::size_t size);
// Registers the namespace of a world that has no rank on this host.
Status register_remote_world(const World& world);

}  // namespace ramify::pmi::pmix::server
