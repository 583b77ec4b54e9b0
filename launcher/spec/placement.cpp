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

Error too_many_ranks() { return {fmt::format("a step can have at most {} ranks", max_ranks)}; }

// Deals the ranks of one program after another, and keeps track of the slots that they take.
class RankMapper {
 public:
  RankMapper(const JobSpec& spec, std::span<const Node> nodes, Counts load)
      : nodes_(nodes),
        oversubscribes_(spec.resources.request.oversubscribe()),
        is_spawn_(!load.empty()),
        load_(std::move(load)) {
    load_.resize(nodes.size());
    for (const Program& program : spec.tasks.programs) {
      if (!program.distribution || program.distribution->exclusive_nodes == 0) continue;
      reserved_.resize(nodes.size());
      for (const auto& entry : program.distribution->hosts) {
        if (const auto node = find(entry.host)) reserved_[*node] = true;
      }
    }
  }

  Result<Blocks> add(std::optional<std::uint32_t> ranks, const Distribution& distribution,
                     std::uint32_t cpus_per_rank) {
    const Result<Blocks> entries = entries_of(distribution);
    if (!entries) return entries;
    const Room room = room_in(*entries, distribution);
    std::uint64_t slots = 0;
    for (const Layout::Block& entry : *entries) slots += entry.width;
    if (slots == 0 && !is_spawn_)
      return fail("there is no slot for the ranks. Name hosts with -host or -hostfile");
    const bool is_sequence = distribution.method == Method::sequence;
    const std::uint64_t wanted =
        ranks ? *ranks : std::max<std::uint64_t>(is_sequence ? slots : total_of(room.free), 1);
    if ((total_ += wanted) > max_ranks) return fail(too_many_ranks());
    const auto count = static_cast<std::uint32_t>(wanted);
    if (is_sequence) return deal_in_sequence(count, *entries, distribution.has_own_slots);
    if (count > total_of(room.free) + total_of(room.extra))
      return no_room(count, room, distribution);

    Blocks blocks = round_robin_blocks(
        distribution.method == Method::cycle    ? count_by_cycling(count, *entries, room)
        : distribution.method == Method::planes ? count_planes(room, distribution, cpus_per_rank)
                                                : count_by_slots(count, room, distribution),
        distribution.block_size);
    for (Layout::Block& block : blocks) load_[block.host = room.nodes[block.host]] += block.width;
    return blocks;
  }

 private:
  // The nodes that one distribution uses, each once.
  struct Room {
    std::vector<std::uint32_t> nodes;
    std::unordered_map<std::uint32_t, std::size_t> position_of_node;
    Counts free;
    Counts extra;  // How many more each can take if the free slots are too few.
  };

  std::optional<std::uint32_t> find(std::string_view host) {
    if (!index_) index_.emplace(names_of(nodes_));
    const auto node = index_->find(host);
    return node ? std::optional(static_cast<std::uint32_t>(*node)) : std::nullopt;
  }

  // Each block is a node and a number of slots.
  Result<Blocks> entries_of(const Distribution& distribution) {
    Blocks entries;
    const bool is_exclusive = distribution.exclusive_nodes > 0;
    for (const auto& [host, slots] : distribution.hosts) {
      const auto node = find(host);
      if (!node) return fail("{} is not among the step's hosts", quote(host));
      entries.push_back({*node, is_exclusive ? max_ranks : slots});
    }
    if (!is_exclusive && !entries.empty()) return entries;
    std::ranges::sort(entries, {}, &Layout::Block::host);
    for (std::uint32_t node = 0; node < nodes_.size(); ++node) {
      if (!is_exclusive) {
        if (distribution.component.value_or(nodes_[node].component) == nodes_[node].component)
          entries.push_back({node, nodes_[node].slots.value_or(1)});
      } else if (entries.size() < distribution.exclusive_nodes && !reserved_[node]) {
        reserved_[node] = true;
        entries.push_back({node, max_ranks});
      }
    }
    return entries;
  }

  Room room_in(const Blocks& entries, const Distribution& distribution) const {
    const bool has_node_slots = distribution.method == Method::cycle ||
                                (distribution.hosts.empty() && distribution.exclusive_nodes == 0);
    Room room;
    for (const auto [node, slots] : entries) {
      const auto [known, is_new] = room.position_of_node.try_emplace(node, room.nodes.size());
      if (is_new) {
        room.nodes.push_back(node);
        room.free.push_back(has_node_slots ? nodes_[node].slots.value_or(1) : 0);
        room.extra.push_back(has_node_slots && !nodes_[node].slots ? max_ranks : 0);
      }
      if (!has_node_slots) room.free[known->second] += slots;
    }
    for (std::size_t i = 0; i < room.nodes.size() && !distribution.has_own_slots; ++i)
      room.free[i] -= std::min(room.free[i], load_[room.nodes[i]]);
    if (oversubscribes_ && total_of(room.extra) == 0) std::ranges::fill(room.extra, max_ranks);
    for (std::size_t i = 0; i < room.nodes.size() && is_spawn_; ++i) {
      if (load_[room.nodes[i]] >= max_ranks_per_host) room.extra[i] = 0;
    }
    return room;
  }

  Result<Blocks> no_room(std::uint32_t ranks, const Room& room,
                         const Distribution& distribution) const {
    const std::string slots = count_of(total_of(room.free), "slot");
    if (!is_spawn_) {
      return fail("{} do not fit in {} on {}. Add hosts or slots, or use --oversubscribe",
                  count_of(ranks, "rank"), slots, count_of(room.nodes.size(), "host"));
    }
    return fail(
        "{} to spawn, but {} free{}. Start the step with more slots than ranks, or with "
        "--oversubscribe",
        count_of(ranks, "rank"), slots,
        distribution.hosts.empty() ? "" : " on the hosts that were named");
  }

  // Like Hydra, a program goes on in the list where the one before it stopped.
  Blocks deal_in_sequence(std::uint32_t ranks, const Blocks& entries, bool has_own_slots) {
    Cursor own;
    auto& [next, taken] = has_own_slots ? own : cursor_;
    Blocks blocks;
    while (ranks > 0) {
      const Layout::Block& entry = entries[next % entries.size()];
      const std::uint32_t width = std::min(ranks, entry.width - std::min(taken, entry.width));
      if (width > 0) blocks.push_back({entry.host, width});
      ranks -= width;
      taken += width;
      if (taken < entry.width) continue;
      taken = 0;
      ++next;
    }
    return blocks;
  }

  static Counts count_by_cycling(std::uint32_t ranks, const Blocks& entries, const Room& room) {
    Counts counts(room.nodes.size());
    while (ranks > 0) {
      for (const auto [node, width] : entries) {
        const std::size_t i = room.position_of_node.at(node);
        const std::uint32_t more =
            std::min({width, ranks, room.free[i] + room.extra[i] - counts[i]});
        counts[i] += more;
        ranks -= more;
      }
    }
    return counts;
  }

  // The planes hold as many ranks as there are slots, and every node keeps at least one.
  Counts count_planes(const Room& room, const Distribution& distribution,
                      std::uint32_t cpus_per_rank) const {
    Counts counts(room.nodes.size());
    auto left = static_cast<std::uint32_t>(total_of(room.free));
    for (auto unserved = static_cast<std::uint32_t>(counts.size()); left > 0;) {
      for (std::size_t i = 0; i < counts.size(); ++i) {
        if (counts[i] == 0) --unserved;
        const std::uint32_t limit =
            std::max(room.free[i], nodes_[room.nodes[i]].cpus / std::max(cpus_per_rank, 1U));
        const std::uint32_t plane =
            std::min({distribution.block_size, limit - counts[i], left - unserved});
        counts[i] += plane;
        left -= plane;
      }
    }
    return counts;
  }

  // A surplus is shared evenly. Of spawned ranks, the odd ones go to the least loaded nodes.
  Counts count_by_slots(std::uint32_t ranks, const Room& room,
                        const Distribution& distribution) const {
    const bool spreads = distribution.method == Method::spread;
    if (ranks <= total_of(room.free))
      return spreads ? distribute_round_robin(ranks, room.free) : fill_in_order(ranks, room.free);

    // When Open MPI spreads ranks over a list of hosts, it ignores slots that are too few.
    Counts counts = spreads && !distribution.hosts.empty() ? Counts(room.free.size()) : room.free;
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

  struct Cursor {
    std::size_t next_entry = 0;
    std::uint32_t taken_of_entry = 0;
  };

  std::span<const Node> nodes_;
  bool oversubscribes_;
  bool is_spawn_;
  Counts load_;
  std::vector<bool> reserved_;  // For a program that shares no node.
  std::optional<HostIndex> index_;
  Cursor cursor_;
  std::uint64_t total_ = 0;
};

std::uint32_t ranks_in(const Blocks& blocks) {
  std::uint32_t ranks = 0;
  for (const Layout::Block& block : blocks) ranks += block.width;
  return ranks;
}

// One distribution deals the ranks of all the programs. Of several, each has one rank by default.
Result<Blocks> map_together(const JobSpec& spec, RankMapper& mapper, Counts& program_ranks) {
  const std::vector<Program>& programs = spec.tasks.programs;
  for (const Program& program : programs) program_ranks.push_back(program.ranks.value_or(1));
  if (total_of(program_ranks) > max_ranks) return fail(too_many_ranks());
  const auto ranks = programs.size() == 1 ? programs.front().ranks
                                          : static_cast<std::uint32_t>(total_of(program_ranks));
  auto blocks = mapper.add(ranks, spec.tasks.distribution, spec.resources.request.cpus_per_rank());
  if (blocks && !ranks) program_ranks = {ranks_in(*blocks)};
  return blocks;
}

Result<Blocks> map_each(const JobSpec& spec, RankMapper& mapper, bool named_hosts_first,
                        Counts& program_ranks) {
  const std::vector<Program>& programs = spec.tasks.programs;
  const auto& components = spec.resources.request.components();
  std::vector<int> order(programs.size());
  std::iota(order.begin(), order.end(), 0);
  if (named_hosts_first)
    std::ranges::stable_partition(order,
                                  [&](int i) { return !programs[i].distribution->hosts.empty(); });

  std::vector<Blocks> by_program(programs.size());
  for (const int i : order) {
    const auto& request = i < components.size() ? components[i] : spec.resources.request;
    auto blocks = mapper.add(programs[i].ranks, *programs[i].distribution, request.cpus_per_rank());
    if (!blocks) return blocks;
    by_program[i] = std::move(*blocks);
  }
  Blocks all;
  for (const Blocks& blocks : by_program) {
    program_ranks.push_back(ranks_in(blocks));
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

std::string describe(const Placement& placement, const JobSpec& spec) {
  std::string text;
  for (std::uint32_t host = 0; host < placement.hosts.size(); ++host) {
    text += fmt::format("{}: {}\n", placement.hosts[host],
                        describe(placement.layout.ranks_on(HostId{host})));
  }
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
