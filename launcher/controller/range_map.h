#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <tuple>

#include "base/range_set.h"

namespace ramify::controller {

// A map whose keys are ranges of ids. They may overlap, and it finds those that overlap another
// range without looking at the rest.
template <class Value>
class RangeMap {
 public:
  Value& operator[](Range ids) { return values_[key_of(ids)]; }
  void erase(Range ids) { values_.erase(key_of(ids)); }

  // Calls `visit(range, value)`, which must not add or erase a key.
  template <class Visit>
  void for_each_overlapping(Range ids, const Visit& visit) {
    for (auto next = values_.begin(); next != values_.end();) {
      const std::uint64_t bound = std::get<0>(next->first);
      const auto from =
          static_cast<std::uint32_t>(ids.first - std::min<std::uint64_t>(bound, ids.first));
      const auto end = values_.lower_bound({bound, ids.end, 0});
      for (next = values_.lower_bound({bound, from, 0}); next != end; ++next) {
        const Range range{std::get<1>(next->first), std::get<2>(next->first)};
        if (range.end > ids.first) visit(range, next->second);
      }
      next = values_.lower_bound({bound + 1, 0, 0});
    }
  }

 private:
  // Ranges of like size lie together, since the size bounds how far back one can begin.
  using Key = std::tuple<std::uint64_t, std::uint32_t, std::uint32_t>;
  static Key key_of(Range ids) {
    return {std::bit_ceil(std::uint64_t{ids.size()}), ids.first, ids.end};
  }

  std::map<Key, Value> values_;
};

}  // namespace ramify::controller
