#pragma once

#include <cstdint>
#include <vector>

namespace ramify::cgroup::affinity {

// A host's part of the ranks that its step has on the machine: all, unless the hosts are virtual.
struct HostSlice {
  std::uint32_t before = 0;
  std::uint32_t own = 0;
  std::uint32_t total = 0;

  static HostSlice whole(std::uint32_t ranks) { return {0, ranks, ranks}; }

  // The same part of anything else.
  template <class T>
  std::vector<T> of(const std::vector<T>& all) const {
    return {all.begin() + all.size() * before / total,
            all.begin() + all.size() * (before + own) / total};
  }
};

}  // namespace ramify::cgroup::affinity
