#pragma once

#include <optional>

#include "cgroup/cgroup.h"

namespace ramify::cgroup {

// Version 2 gives controllers only to the children of a cgroup that holds no process itself. So a
// launcher that has a delegated cgroup all to itself steps aside into a leaf, and its keepers,
// which start there, make their steps' cgroups beside that leaf.
class Delegation {
 public:
  // Steps aside if this process is alone in its cgroup, and that has controllers to give.
  void begin();
  // Takes part in one that is under way, if any, and corrects `homes`.
  void join(ParentCgroups& parents);
  // Puts the cgroup back as it was found. Whoever comes first does it for all.
  void end();

 private:
  std::optional<Cgroup> leaf_;
};

}  // namespace ramify::cgroup
