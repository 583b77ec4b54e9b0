#pragma once

// The mapping of ranks to hosts. It is run-length encoded, so a regular job of any size takes a few
// numbers.

#include <cstdint>
#include <span>
#include <vector>

#include "base/range_set.h"

namespace ramify {

using Counts = std::vector<std::uint32_t>;  // The number of ranks on each host.

class Layout {
 public:
  // Each of `hosts` in turn takes the next `width` ranks.
  struct Run {
    Range hosts;
    std::uint32_t width;
    std::uint32_t size() const { return hosts.size() * width; }
    bool operator==(const Run&) const = default;
  };
  // A sequence of runs that is repeated `repeats` times.
  struct Round {
    std::vector<Run> runs;
    std::uint32_t repeats;
  };

  Layout() = default;
  explicit Layout(std::vector<Round> rounds);

  // One host takes the next `width` ranks. Every host up to the highest must have a block.
  struct Block {
    std::uint32_t host;
    std::uint32_t width;
  };
  static Layout from_blocks(std::span<const Block> blocks);

  std::uint32_t size() const { return size_; }
  std::uint32_t host_count() const { return host_count_; }
  std::span<const Round> rounds() const { return rounds_; }

  HostId host_of(Rank rank) const;
  HostSet hosts_of(const RankSet& ranks) const;
  RankSet ranks_on(HostId host) const;
  Counts counts() const;

 private:
  // The first rank of a round, and the offset of each run within one pass of it.
  struct Offsets {
    std::uint32_t first_rank;
    std::uint32_t pass_size;
    std::vector<std::uint32_t> runs;
  };

  std::vector<Round> rounds_;
  std::vector<Offsets> offsets_;
  std::uint32_t size_ = 0;
  std::uint32_t host_count_ = 0;
};

constexpr std::uint32_t divide_up(std::uint32_t amount, std::uint32_t parts) {
  return amount / parts + (amount % parts > 0 ? 1 : 0);
}

std::uint64_t total_of(const Counts& counts);

// Both return each host's number of ranks. The first gives one rank at a time to each host that has
// room, and the second fills each host before the next. The ranks must fit.
Counts distribute_round_robin(std::uint32_t ranks, const Counts& capacity);
Counts fill_in_order(std::uint32_t ranks, Counts capacity);

// Cycles through the hosts, `width` ranks at a time, until each has its count.
std::vector<Layout::Block> round_robin_blocks(Counts counts, std::uint32_t width);

}  // namespace ramify
