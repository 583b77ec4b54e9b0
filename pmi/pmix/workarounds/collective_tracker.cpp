#include "pmi/pmix/workarounds/collective_tracker.h"

#include <algorithm>

namespace ramify::pmi::pmix::workarounds {

CollectiveTracker::EntryId CollectiveTracker::enter(Rank rank, Collective collective) {
  return entries_.emplace_back(Entry{EntryId{next_id_++}, rank, std::move(collective)}).id;
}

void CollectiveTracker::withdraw(EntryId id) {
  entries_.remove_if([&](const Entry& entry) { return entry.id == id; });
}

void CollectiveTracker::succeed(EntryId id) {
  const auto own = std::ranges::find(entries_, id, &Entry::id);
  if (own == entries_.end()) return;
  complete([done = own->collective](const Collective& any) { return any == done; });
}

void CollectiveTracker::complete(const std::function<bool(const Collective&)>& matches) {
  RankSet seen;
  entries_.remove_if([&](const Entry& entry) {
    const bool is_oldest = !seen.contains(entry.rank) && matches(entry.collective);
    if (is_oldest) seen.insert(entry.rank);
    return is_oldest;
  });
}

std::vector<CollectiveTracker::Waiting> CollectiveTracker::waiting() const {
  std::vector<Waiting> all;
  for (const auto& [id, rank, collective] : entries_) {
    auto same = std::ranges::find(all, collective, &Waiting::collective);
    if (same == all.end()) same = all.insert(same, {collective, {}});
    same->ranks.insert(rank);
  }
  return all;
}

}  // namespace ramify::pmi::pmix::workarounds
