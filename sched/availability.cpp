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

// It stops at zero, since a node may have shrunk in the file under the jobs that run there.
void AvailabilityProfile::book(const Placement& placement, Time from, Time until) {
  for (const auto& [node, ranks, taken] : placement) {
    std::vector<Period>& periods = periods_[number(node)];
    split_at(periods, until);
    for (auto period = split_at(periods, from); period->from < until; ++period) {
      Resources& free = period->free;
      free.cores -= std::min(free.cores, taken.cores);
      free.gpus -= std::min(free.gpus, taken.gpus);
      free.memory -= std::min(free.memory, taken.memory);
    }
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
