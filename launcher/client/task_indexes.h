#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/range_set.h"
#include "launcher/spec/job.pb.h"

// The indexes of an array's tasks, kept as ranges so that a million of them cost no more than ten.
namespace ramify::client {

// `count` indexes that rise from `first` by `stride`.
struct IndexRange {
  std::uint32_t first = 0;
  std::uint32_t count = 1;
  std::uint32_t stride = 1;

  std::uint32_t last() const { return first + (count - 1) * stride; }
  std::uint32_t count_up_to(std::uint32_t index) const;  // With `index` itself.
  // Removes the first `taken` indexes, and returns them.
  IndexRange take(std::uint32_t taken);
};

// Those of the tasks that the record stands for.
IndexRange indexes_of(const proto::Job& job);

// A rising list of indexes.
class TaskIndexes {
 public:
  // Either the list lacks `count` indexes in a row, or has them at `position` and every `step` on.
  struct Match {
    std::uint32_t count;
    std::optional<std::uint32_t> position;
    std::uint32_t step = 1;
  };

  TaskIndexes() = default;
  explicit TaskIndexes(IndexRange range) { add(range); }

  // The new indexes must be above all others.
  void add(IndexRange more);

  bool empty() const { return ranges_.empty(); }
  std::uint32_t size() const { return empty() ? 0 : positions_.back() + ranges_.back().count; }
  std::uint32_t front() const { return ranges_.front().first; }
  std::uint32_t back() const { return ranges_.back().last(); }
  std::span<const IndexRange> ranges() const { return ranges_; }

  // Looks up the first of `wanted`, and as many after it as one Match can describe.
  Match match(IndexRange wanted) const;
  // The positions in this list of those indexes that `wanted` has too.
  std::vector<Range> positions_of(const TaskIndexes& wanted) const;
  // Gives "1,3-5" or "0-90:3", as Slurm does.
  std::string to_string() const;

 private:
  std::vector<IndexRange> ranges_;
  std::vector<std::uint32_t> positions_;  // Of each range's first index.
};

}  // namespace ramify::client
