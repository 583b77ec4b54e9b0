#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "base/ids.h"

namespace ramify::agent {

// Decides which rank to name when a step runs out of memory. It does no I/O.
class OomAttribution {
 public:
  using Sample = std::map<Rank, std::uint64_t>;  // Bytes.

  // Returns the rank to name if the kernel has killed a process that is no rank. It waits for one
  // more sample, because if the victim was a rank, that rank's exit is better evidence.
  std::optional<Rank> add_sample(Sample sample, bool kernel_has_killed) {
    if (std::exchange(kill_seen_, kernel_has_killed)) return largest_in(recent());
    previous_ = std::exchange(current_, std::move(sample));
    return std::nullopt;
  }
  void rank_exited(Rank rank) {
    previous_.erase(rank);
    current_.erase(rank);
  }

  std::optional<Rank> largest_now() const { return largest_in(current_); }
  // For a rank that exits after a kill by the kernel. It may merely have lost a peer.
  Rank blame_for_exit(Rank rank, bool died_of_sigkill, std::uint64_t peak) const {
    const Sample sample = recent();
    const auto largest = largest_in(sample);
    return died_of_sigkill || !largest || peak >= sample.at(*largest) ? rank : *largest;
  }

 private:
  // The kernel's victim may already be missing from the latest sample.
  Sample recent() const {
    Sample both = current_;
    for (const auto& [rank, bytes] : previous_) both[rank] = std::max(both[rank], bytes);
    return both;
  }
  static std::optional<Rank> largest_in(const Sample& sample) {
    if (sample.empty()) return std::nullopt;
    return std::ranges::max_element(sample, {}, &Sample::value_type::second)->first;
  }

  Sample previous_;
  Sample current_;
  bool kill_seen_ = false;
};

}  // namespace ramify::agent
