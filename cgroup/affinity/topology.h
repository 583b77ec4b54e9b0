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

// This host's hardware, discovered once so that its ranks need not each do it.
class Topology {
 public:
  static Result<Topology> discover(const TopologyRequest& request);

  hwloc_topology* get() const { return topology_.get(); }
  // Nothing can be pinned on a machine that was only described.
  bool is_synthetic() const;

 private:
  struct Destroy {
    void operator()(hwloc_topology* topology) const;
  };

  explicit Topology(hwloc_topology* topology) : topology_(topology) {}

  std::unique_ptr<hwloc_topology, Destroy> topology_;
};

}  // namespace ramify::cgroup::affinity
