#pragma once

#include <memory>
#include <string>

#include "base/error.h"

struct hwloc_topology;

namespace ramify::cgroup::affinity {

struct TopologyRequest {
  bool with_gpus = false;
  // Either of these describes a machine to use instead, as hwloc's variables do.
  std::string xml_file;
  std::string synthetic;
  bool describes_this_host = false;
};

// This host's hwloc topology, discovered once so that its ranks need not each do it.
class Topology {
 public:
  static Result<Topology> discover(const TopologyRequest& request);

  hwloc_topology* get() const { return topology_.get(); }
  // Whether it describes another machine than this, so that nothing can be pinned.
  bool is_synthetic() const;

 private:
  explicit Topology(hwloc_topology* topology);

  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

}  // namespace ramify::cgroup::affinity
