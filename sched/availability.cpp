#include "sched/availability.h"

#include <algorithm>

namespace ramify::sched {
namespace {

template <class Periods>
auto period_at(Periods& periods, Time time) {
  return std::prev(std::ranges::upper_bound(periods, time, {}, &AvailabilityProfile::Period::from));
}

// Returns the period that now begins at `time`.
auto split_at(std::vector<AvailabilityProfile::Period>& periods, Time time) {
  const auto period = period_at(periods, time);
  return period->from == time ? period : periods.insert(period + 1, {time, period->free});
}

}  // namespace

AvailabilityProfile::AvailabilityProfile(const Inventory& inventory, Time now) {
  periods_.reserve(inventory.size());
  for (const NodeId node : inventory.all()) periods_.push_back({{now, inventory[node].total}});
}

// The counts stop at zero, since a node may have been reconfigured to less than its jobs hold.
void AvailabilityProfile::book(NodeId node, Resources taken, Time from, Time until) {
  std::vector<Period>& timeline = periods_[number(node)];
  split_at(timeline, until);
  for (auto period = split_at(timeline, from); period->from < until; ++period) {
    Resources& left = period->free;
    left.cores -= std::min(left.cores, taken.cores);
    left.gpus -= std::min(left.gpus, taken.gpus);
    left.memory -= std::min(left.memory, taken.memory);
  }
}

Resources AvailabilityProfile::free(NodeId node, Time from, Time until) const {
  auto period = period_at(periods(node), from);
  Resources least = period->free;
  while (least.cores > 0 && ++period != periods(node).end() && period->from < until) {
    least = {std::min(least.cores, period->free.cores), std::min(least.gpus, period->free.gpus),
             std::min(least.memory, period->free.memory)};
  }
  return least;
}

}  // namespace ramify::sched
