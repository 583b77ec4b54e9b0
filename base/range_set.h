#pragma once

// A set of ids stored as sorted ranges, so its size depends on its gaps and not on its members.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"

namespace ramify {

// The ids from `first` up to, but not including, `end`.
struct Range {
  std::uint32_t first = 0;
  std::uint32_t end = 0;

  std::uint32_t size() const { return end - first; }
  bool empty() const { return first >= end; }
  bool operator==(const Range&) const = default;
};

template <class Id>
class RangeSet {
 public:
  RangeSet() = default;
  explicit RangeSet(Range range) { insert(range); }

  void insert(Id id) { insert({number(id), number(id) + 1}); }
  void erase(Id id) { erase({number(id), number(id) + 1}); }

  RangeSet& operator|=(const RangeSet& more) {
    for (const Range range : more.ranges_) insert(range);
    return *this;
  }

  friend RangeSet operator-(RangeSet set, const RangeSet& unwanted) {
    for (const Range range : unwanted.ranges_) set.erase(range);
    return set;
  }

  friend RangeSet operator&(const RangeSet& some, const RangeSet& others) {
    return some - (some - others);
  }

  void insert(Range range) {
    if (range.empty()) return;
    const auto first = std::ranges::lower_bound(ranges_, range.first, {}, &Range::end);
    const auto last = std::ranges::upper_bound(ranges_, range.end, {}, &Range::first);
    if (first != last) {
      range = {std::min(range.first, first->first), std::max(range.end, std::prev(last)->end)};
    }
    ranges_.insert(ranges_.erase(first, last), range);
  }

  void erase(Range range) {
    const auto first = first_ending_after(range.first);
    const auto last = std::ranges::lower_bound(ranges_, range.end, {}, &Range::first);
    if (range.empty() || first >= last) return;
    const Range before{first->first, range.first};
    const Range after{range.end, std::prev(last)->end};
    ranges_.erase(first, last);
    insert(before);
    insert(after);
  }

  bool contains(Id id) const { return intersects(Range{number(id), number(id) + 1}); }

  bool intersects(Range range) const {
    const auto candidate = first_ending_after(range.first);
    return candidate != ranges_.end() && candidate->first < range.end;
  }

  bool intersects(const RangeSet& other) const {
    return std::ranges::any_of(ranges_, [&](Range range) { return other.intersects(range); });
  }

  std::uint32_t size() const {
    std::uint32_t total = 0;
    for (const Range range : ranges_) total += range.size();
    return total;
  }

  std::vector<Id> members() const {
    std::vector<Id> ids;
    for (const Range range : ranges_) {
      for (std::uint32_t id = range.first; id < range.end; ++id) ids.push_back(Id{id});
    }
    return ids;
  }

  // Gives text such as "0-3,8".
  std::string to_string() const {
    std::string text;
    for (const Range range : ranges_) {
      if (!text.empty()) text += ',';
      text += std::to_string(range.first);
      if (range.size() > 1) text += '-' + std::to_string(range.end - 1);
    }
    return text;
  }

  bool empty() const { return ranges_.empty(); }
  std::span<const Range> ranges() const { return ranges_; }
  bool operator==(const RangeSet&) const = default;

 private:
  auto first_ending_after(std::uint32_t id) const {
    return std::ranges::upper_bound(ranges_, id, {}, &Range::end);
  }

  std::vector<Range> ranges_;  // Sorted, and never adjacent.
};

using HostSet = RangeSet<HostId>;
using RankSet = RangeSet<Rank>;

// In messages a set is a repeated integer field that holds each range's first and end.
template <class Id, class Field>
void store_ranges(const RangeSet<Id>& set, Field& field) {
  for (const Range range : set.ranges()) {
    field.Add(range.first);
    field.Add(range.end);
  }
}

template <class Id, class Field>
RangeSet<Id> load_ranges(const Field& field) {
  RangeSet<Id> set;
  for (int i = 0; i + 1 < field.size(); i += 2) set.insert({field[i], field[i + 1]});
  return set;
}

}  // namespace ramify
