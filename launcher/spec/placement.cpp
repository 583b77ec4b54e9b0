#include "launcher/spec/placement.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <unordered_map>

#include "base/text.h"
#include "launcher/spec/host_names.h"

namespace ramify::spec {
namespace {

using Blocks = std::vector<Layout::Block>;
using Method = Distribution::Method;

std::uint64_t ranks_in(const Blocks& blocks) {
  std::uint64_t ranks = 0;
  for (const Layout::Block& block : blocks) ranks += block.width;
  return ranks;
}

// The nodes that one distribution uses, each once. All else here counts them by that position.
struct Room {
  std::vector<std::uint32_t> nodes;
  Blocks entries;  // Each is a node and a number of slots.
  Counts free;
  Counts extra;  // How many more ranks each can take if the free slots are too few.
};

// The entries take their widths in turn, up to each node's limit. `reserved` is the number of nodes
// that have no rank yet and must get one.
Counts count_by_turns(std::uint32_t ranks, const Blocks& entries, const Counts& limits,
                      std::size_t reserved) {
  Counts counts(limits.size());
  while (ranks > 0) {
    for (const auto [i, width] : entries) {
      if (reserved > 0) --reserved;
      const std::uint32_t more =
          std::min({width, limits[i] - counts[i], ranks - static_cast<std::uint32_t>(reserved)});
      counts[i] += more;
      ranks -= more;
    }
  }
  return counts;
}

// Deals the ranks of one program after another, and keeps track of the slots that they take.
class RankMapper {
 public:
  RankMapper(const JobSpec& spec, std::span<const Node> nodes, Counts load)
      : nodes_(nodes),
        oversubscribes_(spec.resources.request.oversubscribe()),
        is_spawn_(!load.empty()),
        load_(std::move(load)),
        is_reserved_(nodes.size()) {
    load_.resize(nodes.size());
    for (const Program& program : spec.tasks.programs) {
      if (!program.distribution || program.distribution->exclusive_nodes == 0) continue;
      for (const auto [node, slots] : listed_nodes(*program.distribution).value_or(Blocks()))
        is_reserved_[node] = true;
    }
  }

  Result<Blocks> add(std::optional<std::uint64_t> wanted, const Distribution& distribution,
                     std::uint32_t cpus_per_rank) {
    Result<Room> room = room_for(distribution, distribution.has_own_slots);
    if (distribution.prefers_free_slots && wanted) {
      Result<Room> left = room_for(distribution, false);
      if (left && total_of(left->free) >= *wanted) room = std::move(left);
    }
    if (!room) return fail(room.error());
    const std::uint64_t slots = ranks_in(room->entries);
    if (slots == 0 && !is_spawn_)
      return fail("there is no slot for the ranks. Name hosts with -host or -hostfile");
    const bool is_sequence = distribution.method == Method::sequence;
    if (!wanted) wanted = std::max<std::uint64_t>(is_sequence ? slots : total_of(room->free), 1);
    if ((total_ += *wanted) > max_ranks) return fail("a step can have at most {} ranks", max_ranks);
    const auto ranks = static_cast<std::uint32_t>(*wanted);
    if (!is_sequence && ranks > total_of(room->free) + total_of(room->extra))
      return no_room(ranks, *room, distribution);

    Blocks blocks = is_sequence
                        ? deal_in_sequence(ranks, room->entries, distribution.has_own_slots)
                        : round_robin_blocks(count(ranks, *room, distribution, cpus_per_rank),
                                             distribution.block_size);
    for (Layout::Block& block : blocks) load_[block.host = room->nodes[block.host]] += block.width;
    return blocks;
  }

 private:
  Result<Blocks> listed_nodes(const Distribution& distribution) {
    Blocks listed;
    for (const auto& [host, slots] : distribution.hosts) {
      if (!index_) index_.emplace(names_of(nodes_));
      const auto node = index_->find(host);
      if (!node) return fail("{} is not among the step's hosts", quote(host));
      listed.push_back({static_cast<std::uint32_t>(*node), slots});
    }
    return listed;
  }

  // Adds the nodes that a distribution uses without naming them.
  Blocks with_other_nodes(Blocks entries, const Distribution& distribution) {
    if (distribution.exclusive_nodes > 0) {
      std::ranges::sort(entries, {}, &Layout::Block::host);
      for (std::uint32_t node = 0;
           node < nodes_.size() && entries.size() < distribution.exclusive_nodes; ++node) {
        if (!is_reserved_[node]) entries.push_back({node, 0});
        is_reserved_[node] = true;
      }
      for (Layout::Block& entry : entries) entry.width = max_ranks;
    } else if (entries.empty()) {
      for (std::uint32_t node = 0; node < nodes_.size(); ++node) {
        if (distribution.component.value_or(nodes_[node].component) == nodes_[node].component)
          entries.push_back({node, nodes_[node].slots.value_or(1)});
      }
    }
    return entries;
  }

  Result<Room> room_for(const Distribution& distribution, bool ignores_load) {
    auto listed = listed_nodes(distribution);
    if (!listed) return fail(listed.error());
    const bool has_node_slots = distribution.method == Method::cycle ||
                                (listed->empty() && distribution.exclusive_nodes == 0);
    Room room{.entries = with_other_nodes(std::move(*listed), distribution)};
    std::unordered_map<std::uint32_t, std::uint32_t> positions;
    for (auto& [node, slots] : room.entries) {
      const auto [known, is_new] = positions.try_emplace(node, room.nodes.size());
      if (is_new) {
        room.nodes.push_back(node);
        room.free.push_back(has_node_slots ? nodes_[node].slots.value_or(1) : 0);
        room.extra.push_back(has_node_slots && !nodes_[node].slots ? max_ranks : 0);
      }
      node = known->second;
      if (!has_node_slots) room.free[node] += slots;
    }
    if (oversubscribes_ && total_of(room.extra) == 0) std::ranges::fill(room.extra, max_ranks);
    for (std::size_t i = 0; i < room.nodes.size() && !ignores_load; ++i) {
      room.free[i] -= std::min(room.free[i], load_[room.nodes[i]]);
      if (is_spawn_ && load_[room.nodes[i]] >= max_ranks_per_host) room.extra[i] = 0;
    }
    return room;
  }

  Result<Blocks> no_room(std::uint32_t ranks, const Room& room,
                         const Distribution& distribution) const {
    const std::string slots = count_of(total_of(room.free), "slot");
    if (!is_spawn_) {
      return fail("{} {} not fit in {} on {}. Add hosts or slots, or use --oversubscribe",
                  count_of(ranks, "rank"), ranks == 1 ? "does" : "do", slots,
                  count_of(room.nodes.size(), "host"));
    }
    return fail(
        "{} to spawn, but {} free{}. Start the step with more slots than ranks, or with "
        "--oversubscribe",
        count_of(ranks, "rank"), slots,
        distribution.hosts.empty() ? "" : " on the hosts that were named");
  }

  // As in Hydra, a program goes on in the list where the one before it stopped.
  Blocks deal_in_sequence(std::uint32_t ranks, const Blocks& entries, bool has_own_slots) {
    std::uint64_t skipped =
        has_own_slots ? 0 : std::exchange(dealt_, dealt_ + ranks) % ranks_in(entries);
    Blocks blocks;
    for (std::size_t turn = 0; ranks > 0; ++turn) {
      const auto [host, slots] = entries[turn % entries.size()];
      const auto taken = static_cast<std::uint32_t>(std::min<std::uint64_t>(skipped, slots));
      skipped -= taken;
      if (slots > taken)
        ranks -= blocks.emplace_back(Layout::Block{host, std::min(ranks, slots - taken)}).width;
    }
    return blocks;
  }

  Counts count(std::uint32_t ranks, Room room, const Distribution& distribution,
               std::uint32_t cpus_per_rank) const {
    Counts& counts = room.free;
    const bool has_planes = distribution.method == Method::planes;
    for (std::size_t i = 0; has_planes && i < counts.size(); ++i) {
      room.entries[i].width = distribution.block_size;
      counts[i] = std::max(counts[i], nodes_[room.nodes[i]].cpus / std::max(cpus_per_rank, 1U));
    }
    if (has_planes || distribution.method == Method::cycle) {
      if (!has_planes || ranks > total_of(counts))
        std::ranges::transform(counts, room.extra, counts.begin(), std::plus());
      return count_by_turns(ranks, room.entries, counts,
                            has_planes ? std::min<std::size_t>(ranks, counts.size()) : 0);
    }
    const bool spreads = distribution.method == Method::spread;
    if (ranks <= total_of(counts))
      return spreads ? distribute_round_robin(ranks, counts) : fill_in_order(ranks, counts);

    // When Open MPI spreads ranks over a list of hosts, it ignores slots that are too few.
    if (spreads && !distribution.hosts.empty()) std::ranges::fill(counts, 0);
    // The surplus is shared evenly. Of spawned ranks, the odd ones go to the least loaded nodes.
    std::vector<std::size_t> order(counts.size());
    std::iota(order.begin(), order.end(), 0);
    if (is_spawn_)
      std::ranges::stable_sort(order, {}, [&](auto i) { return load_[room.nodes[i]] + counts[i]; });
    Counts extra(order.size());
    std::ranges::transform(order, extra.begin(), [&](std::size_t i) { return room.extra[i]; });
    extra = distribute_round_robin(static_cast<std::uint32_t>(ranks - total_of(counts)), extra);
    for (std::size_t i = 0; i < order.size(); ++i) counts[order[i]] += extra[i];
    return counts;
  }

  std::span<const Node> nodes_;
  bool oversubscribes_;
  bool is_spawn_;
  Counts load_;
  std::vector<bool> is_reserved_;  // For a program that shares no node.
  std::optional<HostIndex> index_;
  std::uint64_t dealt_ = 0;  // In sequence, from the list that programs share.
  std::uint64_t total_ = 0;
};

// One distribution deals the ranks of all the programs. Of several, each has one rank by default.
Result<Blocks> map_together(const JobSpec& spec, RankMapper& mapper, Counts& program_ranks) {
  const std::vector<Program>& programs = spec.tasks.programs;
  for (const Program& program : programs) program_ranks.push_back(program.ranks.value_or(1));
  const bool takes_all_slots = programs.size() == 1 && !programs.front().ranks;
  auto blocks = mapper.add(takes_all_slots ? std::nullopt : std::optional(total_of(program_ranks)),
                           spec.tasks.distribution, spec.resources.request.cpus_per_rank());
  if (blocks && takes_all_slots) program_ranks = {static_cast<std::uint32_t>(ranks_in(*blocks))};
  return blocks;
}

Result<Blocks> map_each(const JobSpec& spec, RankMapper& mapper, bool named_hosts_first,
                        Counts& program_ranks) {
  const std::vector<Program>& programs = spec.tasks.programs;
  const auto& components = spec.resources.request.components();
  std::vector<int> order(programs.size());
  std::iota(order.begin(), order.end(), 0);
  const auto names_hosts = [&](int i) { return !programs[i].distribution->hosts.empty(); };
  if (named_hosts_first) std::ranges::stable_partition(order, names_hosts);

  std::vector<Blocks> by_program(programs.size());
  for (const int i : order) {
    const auto& request = i < components.size() ? components[i] : spec.resources.request;
    auto blocks = mapper.add(programs[i].ranks, *programs[i].distribution, request.cpus_per_rank());
    if (!blocks) return blocks;
    by_program[i] = std::move(*blocks);
  }
  Blocks all;
  for (const Blocks& blocks : by_program) {
    program_ranks.push_back(static_cast<std::uint32_t>(ranks_in(blocks)));
    all.insert(all.end(), blocks.begin(), blocks.end());
  }
  return all;
}

}  // namespace

std::vector<std::uint32_t> Placement::program_ends() const {
  std::vector<std::uint32_t> ends;
  std::partial_sum(program_ranks.begin(), program_ranks.end(), std::back_inserter(ends));
  return ends;
}

Result<Placement> place_ranks(const JobSpec& spec, const Allocation& allocation,
                              const Counts& load) {
  const std::vector<Node>& nodes = allocation.nodes;
  RankMapper mapper(spec, nodes, load);
  Placement placement;
  auto blocks = spec.tasks.programs.front().distribution
                    ? map_each(spec, mapper, !load.empty(), placement.program_ranks)
                    : map_together(spec, mapper, placement.program_ranks);
  if (!blocks) return fail(blocks.error());

  Counts counts(nodes.size());
  for (const auto [node, width] : *blocks) counts[node] += width;
  std::vector<std::uint32_t> host_of_node;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (counts[i] > max_ranks_per_host) {
      return fail("{} would get {} ranks, over the limit of {} on one host. Add hosts",
                  nodes[i].name, counts[i], max_ranks_per_host);
    }
    host_of_node.push_back(static_cast<std::uint32_t>(placement.hosts.size()));
    if (counts[i] > 0) placement.hosts.push_back(nodes[i].name);
  }
  for (Layout::Block& block : *blocks) block.host = host_of_node[block.host];
  placement.layout = Layout::from_blocks(*blocks);
  return placement;
}

std::string describe(const RankSet& ranks) {
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", ranks.to_string());
}

std::string describe(const Placement& placement, const JobSpec& spec,
                     std::span<const Node> spares) {
  std::string text;
  for (std::uint32_t host = 0; host < placement.hosts.size(); ++host) {
    text += fmt::format("{}: {}\n", placement.hosts[host],
                        describe(placement.layout.ranks_on(HostId{host})));
  }
  for (const Node& spare : spares) text += spare.name + ": spare\n";
  const std::vector<Program>& programs = spec.tasks.programs;
  if (programs.size() == 1) return text;

  Range ranks;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    ranks = {ranks.end, ranks.end + placement.program_ranks[i]};
    text += fmt::format("program {}: {}\n", quote(programs[i].command.front()),
                        describe(RankSet(ranks)));
  }
  return text;
}

}  // namespace ramify::spec
