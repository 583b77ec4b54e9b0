#include "base/layout.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace ramify {

Layout::Layout(std::vector<Round> rounds) : rounds_(std::move(rounds)) {
  for (const Round& round : rounds_) {
    Offsets offsets{.first_rank = size_, .pass_size = 0};
    for (const Run& run : round.runs) {
      offsets.runs.push_back(offsets.pass_size);
      offsets.pass_size += run.size();
      host_count_ = std::max(host_count_, run.hosts.end);
    }
    size_ += offsets.pass_size * round.repeats;
    offsets_.push_back(std::move(offsets));
  }
}

// Hosts ascend within a round, so a lower host starts a new round.
Layout Layout::from_blocks(std::span<const Block> blocks) {
  std::vector<Round> rounds;
  for (auto next = blocks.begin(); next != blocks.end();) {
    std::vector<Run> runs;
    while (next != blocks.end() && (runs.empty() || next->host >= runs.back().hosts.end)) {
      Block merged{next->host, 0};
      for (; next != blocks.end() && next->host == merged.host; ++next) merged.width += next->width;
      if (!runs.empty() && runs.back().hosts.end == merged.host &&
          runs.back().width == merged.width) {
        ++runs.back().hosts.end;
      } else {
        runs.push_back({{merged.host, merged.host + 1}, merged.width});
      }
    }
    if (!rounds.empty() && rounds.back().runs == runs) {
      ++rounds.back().repeats;
    } else {
      rounds.push_back({std::move(runs), 1});
    }
  }
  return Layout(std::move(rounds));
}

HostId Layout::host_of(Rank rank) const {
  const auto round = std::ranges::upper_bound(offsets_, number(rank), {}, &Offsets::first_rank) - 1;
  const std::uint32_t in_pass = (number(rank) - round->first_rank) % round->pass_size;
  const auto start = std::ranges::upper_bound(round->runs, in_pass) - 1;
  const Run& run = rounds_[round - offsets_.begin()].runs[start - round->runs.begin()];
  return HostId{run.hosts.first + (in_pass - *start) / run.width};
}

HostSet Layout::hosts_of(const RankSet& ranks) const {
  if (ranks.size() == size_) return HostSet({0, host_count_});
  HostSet hosts;
  for (const Rank rank : ranks.members()) hosts.insert(host_of(rank));
  return hosts;
}

RankSet Layout::ranks_on(HostId host) const {
  RankSet ranks;
  for (std::size_t i = 0; i < rounds_.size(); ++i) {
    const std::vector<Run>& runs = rounds_[i].runs;
    const auto run = std::ranges::partition_point(
        runs, [&](const Run& candidate) { return candidate.hosts.end <= number(host); });
    if (run == runs.end() || run->hosts.first > number(host)) continue;

    std::uint32_t first = offsets_[i].first_rank + offsets_[i].runs[run - runs.begin()] +
                          (number(host) - run->hosts.first) * run->width;
    for (std::uint32_t pass = 0; pass < rounds_[i].repeats; ++pass) {
      ranks.insert({first, first + run->width});
      first += offsets_[i].pass_size;
    }
  }
  return ranks;
}

Counts Layout::counts() const {
  Counts counts(host_count_);
  for (const Round& round : rounds_) {
    for (const Run& run : round.runs) {
      for (std::uint32_t host = run.hosts.first; host < run.hosts.end; ++host) {
        counts[host] += run.width * round.repeats;
      }
    }
  }
  return counts;
}

std::uint64_t total_of(const Counts& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

Counts distribute_round_robin(std::uint32_t ranks, const Counts& capacity) {
  const auto filled_to = [&](std::uint32_t level) {
    Counts counts = capacity;
    for (std::uint32_t& count : counts) count = std::min(count, level);
    return counts;
  };
  std::uint32_t level = 0;  // The number of complete rounds, found bit by bit.
  for (std::uint32_t step = std::bit_floor(ranks); step > 0; step /= 2) {
    if (total_of(filled_to(level + step)) <= ranks) level += step;
  }

  Counts counts = filled_to(level);
  for (std::uint64_t host = 0, left = ranks - total_of(counts); left > 0; ++host) {
    if (capacity[host] > level) {
      ++counts[host];
      --left;
    }
  }
  return counts;
}

Counts fill_in_order(std::uint32_t ranks, Counts capacity) {
  for (std::uint32_t& count : capacity) {
    count = std::min(count, ranks);
    ranks -= count;
  }
  return capacity;
}

std::vector<Layout::Block> round_robin_blocks(Counts counts, std::uint32_t width) {
  std::vector<std::uint32_t> unfilled(counts.size());
  std::iota(unfilled.begin(), unfilled.end(), 0);
  std::vector<Layout::Block> blocks;
  while (std::erase_if(unfilled, [&](std::uint32_t host) { return counts[host] == 0; }),
         !unfilled.empty()) {
    for (const std::uint32_t host : unfilled) {
      counts[host] -= blocks.emplace_back(Layout::Block{host, std::min(width, counts[host])}).width;
    }
  }
  return blocks;
}

}  // namespace ramify
