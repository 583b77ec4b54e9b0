#include "launcher/cmd/mpirun/rank_map.h"

#include "base/text.h"

namespace ramify::cmd::mpirun {

Result<std::uint32_t> RankMap::add(std::span<const HostEntry> entries,
                                   std::optional<std::uint32_t> ranks, bool has_own_hosts) {
  std::uint64_t slots = 0;
  for (const HostEntry& entry : entries) slots += entry.slots;
  if (slots == 0) return fail("there is no slot for the ranks. Name hosts with -host or -hostfile");
  if (!ranks && slots > max_ranks) return fail("a step can have at most {} ranks", max_ranks);
  if (policy_.dialect == Dialect::open_mpi) return fill_slots(entries, ranks, has_own_hosts);

  const auto count = ranks.value_or(static_cast<std::uint32_t>(slots));
  const auto place = std::pair(next_entry_, taken_of_entry_);
  if (has_own_hosts) next_entry_ = taken_of_entry_ = 0;
  add_round_robin(entries, count);
  if (has_own_hosts) std::tie(next_entry_, taken_of_entry_) = place;
  return count;
}

// Hydra fills the entries as they are written, and begins again at the end.
void RankMap::add_round_robin(std::span<const HostEntry> entries, std::uint32_t ranks) {
  while (ranks > 0) {
    const HostEntry& entry = entries[next_entry_];
    const std::uint32_t width = std::min(ranks, entry.slots - taken_of_entry_);
    if (width > 0) visits_.push_back({entry.host, width});
    ranks -= width;
    taken_of_entry_ += width;
    if (taken_of_entry_ < entry.slots) continue;
    taken_of_entry_ = 0;
    next_entry_ = (next_entry_ + 1) % entries.size();
  }
}

// Open MPI adds up each host's slots, and shares a surplus evenly.
Result<std::uint32_t> RankMap::fill_slots(std::span<const HostEntry> entries,
                                          std::optional<std::uint32_t> ranks, bool has_own_hosts) {
  std::vector<std::uint32_t> hosts;
  std::map<std::uint32_t, std::size_t> places;
  Counts room;
  for (const auto [host, slots] : entries) {
    if (places.try_emplace(host, hosts.size()).second) hosts.push_back(host);
    room.resize(hosts.size());
    room[places[host]] += slots;
  }
  for (std::size_t i = 0; i < hosts.size() && !has_own_hosts; ++i)
    room[i] -= std::min(room[i], taken_[hosts[i]]);

  const std::uint64_t free = total_of(room);
  const std::uint32_t count = ranks.value_or(std::max<std::uint64_t>(free, 1));
  if (count > free && !policy_.oversubscribes) {
    return fail("{} do not fit in {} on {}. Add hosts or slots, or use --oversubscribe",
                count_of(count, "rank"), count_of(free, "slot"), count_of(hosts.size(), "host"));
  }
  Counts counts = room;
  if (count <= free) {
    counts = policy_.spreads ? distribute_round_robin(count, room) : fill_in_order(count, room);
  } else {
    if (policy_.spreads) std::ranges::fill(counts, 0);
    const Counts surplus = distribute_round_robin(
        static_cast<std::uint32_t>(count - total_of(counts)), Counts(hosts.size(), max_ranks));
    std::ranges::transform(counts, surplus, counts.begin(), std::plus());
  }
  for (const auto [place, width] :
       round_robin_blocks(counts, policy_.ranks_by_node ? 1 : max_ranks)) {
    visits_.push_back({hosts[place], width});
    taken_[hosts[place]] += width;
  }
  return count;
}

}  // namespace ramify::cmd::mpirun
