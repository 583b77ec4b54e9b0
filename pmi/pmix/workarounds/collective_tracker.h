#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <utility>
#include <vector>

#include "pmi/pmix/proc_set.h"

namespace ramify::pmi::pmix::workarounds {

// Tracks which local ranks have entered which fence, connect or group operation.
//
// For every release of libpmix. It calls its host only once all the local members have entered, so
// without this Ramify could not name the ranks that a collective is waiting for.
class CollectiveTracker {
 public:
  enum class EntryId : std::uint64_t {};
  struct Collective {
    ProcSet members;
    std::string group;  // Empty for a fence or a connection.
    bool operator==(const Collective&) const = default;
  };
  struct Waiting {
    Collective collective;
    RankSet ranks;
  };

  EntryId enter(Rank rank, Collective collective) {
    return entries_.emplace_back(Entry{EntryId{next_id_++}, rank, std::move(collective)}).id;
  }

  // The request was refused, or its client is gone.
  void withdraw(EntryId id) {
    entries_.remove_if([&](const Entry& entry) { return entry.id == id; });
  }

  // The request succeeded, which means that the collective is complete for the other members too.
  void succeed(EntryId id) {
    const auto own = std::ranges::find(entries_, id, &Entry::id);
    if (own == entries_.end()) return;
    complete([done = own->collective](const Collective& any) { return any == done; });
  }

  // Removes each rank's oldest matching entry. A rank may have entered the next collective already.
  void complete(const std::function<bool(const Collective&)>& matches) {
    RankSet seen;
    entries_.remove_if([&](const Entry& entry) {
      const bool is_oldest = !seen.contains(entry.rank) && matches(entry.collective);
      if (is_oldest) seen.insert(entry.rank);
      return is_oldest;
    });
  }

  std::vector<Waiting> waiting() const {
    std::vector<Waiting> all;
    for (const auto& [id, rank, collective] : entries_) {
      auto same = std::ranges::find(all, collective, &Waiting::collective);
      if (same == all.end()) same = all.insert(same, {collective, {}});
      same->ranks.insert(rank);
    }
    return all;
  }

 private:
  struct Entry {
    EntryId id;
    Rank rank;
    Collective collective;
  };

  std::list<Entry> entries_;  // The oldest first.
  std::uint64_t next_id_ = 0;
};

}  // namespace ramify::pmi::pmix::workarounds
