#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "pmi/pmix/proc_set.h"

namespace ramify::pmi::pmix::workarounds {

// Which ranks have entered which fence, connection or group. libpmix tells its host of one only
// when all its local members have, so without this nobody could say who is missing.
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

  EntryId enter(Rank rank, Collective collective);
  // The request was refused, or its client is gone.
  void withdraw(EntryId id);
  // The request succeeded, so the other members' are as good as answered too.
  void succeed(EntryId id);
  // All the local members have entered the collective that matches. Each may have begun the next.
  void complete(const std::function<bool(const Collective&)>& matches);

  std::vector<Waiting> waiting() const;

 private:
  struct Entry {
    EntryId id;
    Rank rank;
    Collective collective;
  };

  std::list<Entry> tracker_;  // The oldest first.
  std::uint64_t next_id_ = 0;
};

}  // namespace ramify::pmi::pmix::workarounds
