#pragma once

#include <algorithm>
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

  AvailabilityProfile(const Inventory& inventory, Time now) {
    periods_.reserve(inventory.size());
    for (const NodeId node : inventory.all()) periods_.push_back({{now, inventory[node].total}});
  }

  // Every node begins with `each`.
  AvailabilityProfile(std::size_t nodes, Resources each, Time now)
      : periods_(nodes, std::vector<Period>{{now, each}}) {}

  // The counts stop at zero, since a node may have been reconfigured to less than its jobs hold.
  void book(NodeId node, Resources taken, Time from, Time until) {
    std::vector<Period>& timeline = periods_[number(node)];
    split_at(timeline, until);
    for (auto period = split_at(timeline, from); period->from < until; ++period) {
      Resources& left = period->free;
      if (!taken.shared) left.cores -= std::min(left.cores, taken.cores);
      left.shared |= taken.shared;
      left.gpu_ids &= ~taken.gpu_ids;
      left.gpus -= std::min(left.gpus, taken.gpus);
      left.memory -= std::min(left.memory, taken.memory);
    }
  }

  // What stays free throughout the interval.
  Resources free(NodeId node, Time from, Time until) const {
    auto period = std::ranges::upper_bound(periods(node), from, {}, &Period::from) - 1;
    Resources lowest = period->free;
    while (lowest.cores > 0 && ++period != periods(node).end() && period->from < until) {
      lowest = {std::min(lowest.cores, period->free.cores),
                std::min(lowest.gpus, period->free.gpus),
                std::min(lowest.memory, period->free.memory), lowest.gpu_ids & period->free.gpu_ids,
                lowest.shared || period->free.shared};
    }
    return lowest;
  }

  // Each period lasts until the next one begins, and the last has no end.
  const std::vector<Period>& periods(NodeId node) const { return periods_[number(node)]; }

 private:
  // Returns the period that now begins at `time`.
  static std::vector<Period>::iterator split_at(std::vector<Period>& timeline, Time time) {
    const auto period = std::ranges::upper_bound(timeline, time, {}, &Period::from) - 1;
    return period->from == time ? period : timeline.insert(period + 1, {time, period->free});
  }

  std::vector<std::vector<Period>> periods_;
};

}  // namespace ramify::sched
