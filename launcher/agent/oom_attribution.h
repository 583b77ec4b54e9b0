#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "base/ids.h"

namespace ramify::agent {

// Which running rank to blame when memory runs out. It does no I/O.
class OomAttribution {
 public:
  using Sample = std::map<Rank, std::uint64_t>;  // Bytes.
  struct RankMemory {
    Rank rank;
    std::uint64_t bytes;
  };

  void add_sample(Sample sample) { previous_ = std::exchange(current_, std::move(sample)); }
  void rank_exited(Rank rank) {
    previous_.erase(rank);
    current_.erase(rank);
  }

  std::optional<RankMemory> largest_now() const { return largest_in(current_); }
  // For the kernel's kills: its victim may already be missing from the latest sample.
  std::optional<RankMemory> largest_recently() const {
    Sample both = current_;
    for (const auto& [rank, bytes] : previous_) both[rank] = std::max(both[rank], bytes);
    return largest_in(both);
  }

 private:
  static std::optional<RankMemory> largest_in(const Sample& sample) {
    const auto largest = std::ranges::max_element(sample, {}, &Sample::value_type::second);
    if (largest == sample.end()) return std::nullopt;
    return RankMemory{largest->first, largest->second};
  }

  Sample previous_;
  Sample current_;
};

}  // namespace ramify::agent
