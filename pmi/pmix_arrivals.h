#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "pmi/pmix_members.h"

namespace ramify::pmi {

// Which ranks have entered which fence, connection or group. libpmix tells its host of one only
// when all its local members have, so without this nobody could say who is missing.
class PmixArrivals {
 public:
  enum class Ticket : std::uint64_t {};
  struct Collective {
    PmixMembers members;
    std::string group;  // Empty for a fence or a connection.
    bool operator==(const Collective&) const = default;
  };
  struct Waiting {
    Collective collective;
    RankSet ranks;
  };

  Ticket arrive(Rank rank, Collective collective);
  // The request was refused, or its client is gone.
  void withdraw(Ticket ticket);
  // The request succeeded, so the other members' are as good as answered too.
  void succeed(Ticket ticket);
  // All the local members have entered the collective that matches. Each may have begun the next.
  void complete(const std::function<bool(const Collective&)>& matches);

  std::vector<Waiting> waiting() const;

 private:
  struct Arrival {
    Ticket ticket;
    Rank rank;
    Collective collective;
  };

  std::list<Arrival> arrivals_;  // The oldest first.
  std::uint64_t next_ticket_ = 0;
};

}  // namespace ramify::pmi
