#pragma once

#include <optional>

#include "cgroup/cgroup.h"

namespace ramify::cgroup {

// Makes a delegated cgroup of version 2 usable. The kernel gives controllers only to the children
// of a cgroup that holds no process itself. So a process that has such a cgroup to itself moves
// into a leaf, and its descendants create the cgroups of jobs and steps beside that leaf.
class Delegation {
 public:
  // Moves into the leaf if this process is alone in a cgroup that has the memory controller.
  void begin();
  // The same for a process that starts daemons. It leaves a systemd service without Delegate=yes
  // alone, since systemd could no longer run the service's ExecStop in its cgroup.
  void begin_for_daemons();
  // Returns where to create cgroups, and takes part in a delegation that is under way.
  ParentCgroups join();
  // Restores the cgroup, unless a node or a step still has its own beside the leaf.
  void end();

 private:
  std::optional<Cgroup> leaf_;
};

}  // namespace ramify::cgroup
