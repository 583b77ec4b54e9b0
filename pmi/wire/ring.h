#pragma once

#include <functional>
#include <map>
#include <string>

#include "pmi/local_world.h"
#include "pmi/store/store.h"

namespace ramify::pmi::wire {

// PMI-2's ring: each rank offers a value to either side and learns its two neighbours'. A rank's
// position is its rank, and only values for neighbours on other hosts travel.
class Ring {
 public:
  struct Values {
    std::string left;
    std::string right;
  };
  using Done = std::function<void(Result<Values>)>;

  Ring(const LocalWorld& world, Collective& collective);

  // Refuses a rank that is waiting in the ring already.
  [[nodiscard]] bool enter(Rank rank, Values offered, Done done);
  PendingCollective pending() const;

 private:
  struct Member {
    Values offered;
    Done done;
  };

  Rank left_of(Rank rank) const { return Rank{(number(rank) + world_.size() - 1) % world_.size()}; }
  Rank right_of(Rank rank) const { return Rank{(number(rank) + 1) % world_.size()}; }
  void exchange_edges();
  void answer(const Status& exchanged);

  const LocalWorld& world_;
  store::Store edges_;
  std::map<Rank, Member> members_;
};

}  // namespace ramify::pmi::wire
