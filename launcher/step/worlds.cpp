#include "launcher/step/worlds.h"

#include "base/text.h"

namespace ramify::step {

Worlds::Worlds(pmi::World first) : host_names_(first.host_names) {
  worlds_.push_back(std::move(first));
}

const pmi::World& Worlds::add(pmi::World spawned) {
  spawned.id = fmt::format("{}_{}", first().id, count());
  spawned.name_space = fmt::format("{}@{}", first().name_space, count());
  spawned.universe_size = std::max(first().universe_size, spawned.size());
  spawned.first_rank = Rank{rank_count()};
  spawned.first_host = HostId{static_cast<std::uint32_t>(host_names_.size())};
  std::ranges::copy(spawned.host_names, std::back_inserter(host_names_));
  return worlds_.emplace_back(std::move(spawned));
}

std::optional<std::size_t> Worlds::find(std::string_view name_space) const {
  const std::size_t spawn =
      parse_number<std::size_t>(name_space.substr(name_space.find('@') + 1)).value_or(0);
  if (spawn >= count() || worlds_[spawn].name_space != name_space) return std::nullopt;
  return spawn;
}

std::uint32_t Worlds::rank_count() const {
  return number(worlds_.back().first_rank) + worlds_.back().size();
}

std::size_t Worlds::spawn_of(Rank rank) const {
  return std::ranges::upper_bound(worlds_, rank, {}, &pmi::World::first_rank) - worlds_.begin() - 1;
}

const std::string& Worlds::host_of(Rank rank) const {
  const pmi::World& world = worlds_[spawn_of(rank)];
  return world.host_names[number(world.layout.host_of(world.in_world(rank)))];
}

std::string Worlds::describe(Rank rank) const {
  const std::string text = fmt::format("rank {} on {}", number(rank), host_of(rank));
  const std::size_t spawn = spawn_of(rank);
  return spawn == 0 ? text
                    : fmt::format("{} (rank {} of spawn {})", text,
                                  number(worlds_[spawn].in_world(rank)), spawn);
}

}  // namespace ramify::step
