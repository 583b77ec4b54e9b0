#pragma once

#include <vector>

#include "sched/solver.h"

namespace ramify::sched {

// What is free on each node, from now on.
class AvailabilityProfile {
 public:
  struct Period {
    Time from;
    Resources free;
  };

  AvailabilityProfile(const Inventory& inventory, Time now);

  void book(const Placement& placement, Time from, Time until);

  // What is free all the while.
  Resources free(NodeId node, Time from, Time until) const;

  // Each lasts until the next, and the last for ever.
  const std::vector<Period>& periods(NodeId node) const { return periods_[number(node)]; }

 private:
  std::vector<std::vector<Period>> periods_;
};

}  // namespace ramify::sched
