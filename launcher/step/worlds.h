#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmi/world.h"

namespace ramify::step {

// The MPI worlds (PMIx namespaces) of a step: the first, and one for each spawn. Ranks and hosts
// are numbered through them all, so a machine has a new number for each world that it serves.
class Worlds {
 public:
  explicit Worlds(pmi::World first);

  // Assigns the new world its id, its namespace and its first rank and host.
  const pmi::World& add(pmi::World spawned);

  std::size_t count() const { return worlds_.size(); }
  const pmi::World& first() const { return worlds_.front(); }
  const pmi::World& operator[](std::size_t spawn) const { return worlds_[spawn]; }
  // Returns the number of the spawn that made the world, or 0 for the first.
  std::optional<std::size_t> find(std::string_view name_space) const;
  std::uint32_t rank_count() const;

  const std::vector<std::string>& host_names() const { return host_names_; }
  const std::string& host_of(Rank rank) const;
  // "rank 5 on n2", or "rank 5 on n2 (rank 1 of spawn 1)".
  std::string describe(Rank rank) const;

 private:
  std::size_t spawn_of(Rank rank) const;

  std::deque<pmi::World> worlds_;
  std::vector<std::string> host_names_;
};

}  // namespace ramify::step
