#pragma once

#include <vector>

#include "sched/inventory.h"

namespace ramify::sched {

// The free resources of each node as a step function of time, from now on. Backfill books running
// and planned jobs in it.
class AvailabilityProfile {
 public:
  struct Period {
    Time from;
    Resources free;
  };

  AvailabilityProfile(const Inventory& inventory, Time now);

  void book(NodeId node, Resources taken, Time from, Time until);

  // What stays free throughout the interval.
  Resources free(NodeId node, Time from, Time until) const;

  // Each period lasts until the next one begins, and the last has no end.
  const std::vector<Period>& periods(NodeId node) const { return periods_[number(node)]; }

 private:
  std::vector<std::vector<Period>> periods_;
};

}  // namespace ramify::sched
