#pragma once

#include <functional>
#include <map>
#include <string>

#include "pmi/local_world.h"
#include "pmi/store/store.h"

namespace ramify::pmi::wire {

// PMI-2's ring exchange (PMIX_Ring): each rank gives a value to its left and right neighbours, and
// receives theirs. A rank's position is its rank. Only values for other hosts go through the tree.
class Ring {
 public:
  struct Values {
    std::string left;
    std::string right;
  };
  using Done = std::function<void(Result<Values>)>;

  Ring(const LocalWorld& world, Collective& collective);

  // Fails if the rank is already waiting in the ring.
  Status enter(Rank rank, Values offered, Done done);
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
