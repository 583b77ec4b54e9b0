#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "pmi/world.h"

namespace ramify::step {

// The MPI worlds (PMIx namespaces) of a step: the first, and one for each spawn. Ranks and hosts
// are numbered through them all, so a machine has a new number for each world that it serves.
class Worlds {
 public:
  explicit Worlds(pmi::World first) : host_names_(first.host_names) {
    worlds_.push_back(std::move(first));
  }

  // Assigns the new world its id, its namespace and its first rank and host.
  const pmi::World& add(pmi::World spawned) {
    spawned.id = fmt::format("{}_{}", first().id, count());
    spawned.name_space = fmt::format("{}@{}", first().name_space, count());
    spawned.first_rank = Rank{rank_count()};
    spawned.first_host = HostId{static_cast<std::uint32_t>(host_names_.size())};
    std::ranges::copy(spawned.host_names, std::back_inserter(host_names_));
    return worlds_.emplace_back(std::move(spawned));
  }

  std::size_t count() const { return worlds_.size(); }
  const pmi::World& first() const { return worlds_.front(); }
  const pmi::World& operator[](std::size_t spawn) const { return worlds_[spawn]; }
  // Returns the number of the spawn that made the world, or 0 for the first.
  std::optional<std::size_t> find(std::string_view name_space) const {
    const std::size_t spawn =
        parse_number<std::size_t>(name_space.substr(name_space.find('@') + 1)).value_or(0);
    if (spawn >= count() || worlds_[spawn].name_space != name_space) return std::nullopt;
    return spawn;
  }

  std::uint32_t rank_count() const {
    return number(worlds_.back().first_rank) + worlds_.back().size();
  }

  const std::vector<std::string>& host_names() const { return host_names_; }
  const std::string& host_of(Rank rank) const { return host_names_[number(host_number_of(rank))]; }
  HostId host_number_of(Rank rank) const {
    const pmi::World& world = worlds_[spawn_of(rank)];
    return world.in_step(world.layout.host_of(world.in_world(rank)));
  }

  const pmi::World& world_of(HostId host) const {
    return *std::prev(std::ranges::upper_bound(worlds_, host, {}, &pmi::World::first_host));
  }
  RankSet ranks_on(HostId host) const {
    const pmi::World& world = world_of(host);
    return world.in_step(world.layout.ranks_on(world.in_world(host)));
  }

  // "rank 5 on n2", or "rank 5 on n2 (rank 1 of spawn 1)".
  std::string describe(Rank rank) const {
    const std::string text = fmt::format("rank {} on {}", number(rank), host_of(rank));
    const std::size_t spawn = spawn_of(rank);
    return spawn == 0 ? text
                      : fmt::format("{} (rank {} of spawn {})", text,
                                    number(worlds_[spawn].in_world(rank)), spawn);
  }

  std::size_t spawn_of(Rank rank) const {
    const auto next = std::ranges::upper_bound(worlds_, rank, {}, &pmi::World::first_rank);
    return next - worlds_.begin() - 1;
  }

 private:
  std::deque<pmi::World> worlds_;
  std::vector<std::string> host_names_;
};

}  // namespace ramify::step
