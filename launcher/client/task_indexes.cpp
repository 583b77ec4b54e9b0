#include "launcher/client/task_indexes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace ramify::client {

std::uint32_t IndexRange::count_up_to(std::uint32_t index) const {
  return index < first ? 0 : std::min((index - first) / stride, count - 1) + 1;
}

IndexRange IndexRange::take(std::uint32_t taken) {
  const IndexRange front{first, taken, stride};
  first += taken * stride;
  count -= taken;
  return front;
}

IndexRange indexes_of(const proto::Job& job) {
  const proto::Job::ArrayTask& task = job.task();
  return {task.index(), task.following() + 1, std::max(task.stride(), 1U)};
}

// The last range takes all that it can, so equal lists have equal ranges.
void TaskIndexes::add(IndexRange more) {
  if (!empty()) {
    IndexRange& last = ranges_.back();
    const std::uint32_t gap = more.first - last.last();
    if (last.count == 1) last.stride = gap;
    if (last.stride == gap) last.count += more.take(more.stride == gap ? more.count : 1).count;
  }
  if (more.count == 0) return;
  positions_.push_back(size());
  ranges_.push_back(more);
}

TaskIndexes::Match TaskIndexes::match(IndexRange wanted) const {
  const auto range = std::ranges::lower_bound(ranges_, wanted.first, {}, &IndexRange::last);
  if (range == ranges_.end()) return {wanted.count};
  const std::uint32_t below = wanted.first == 0 ? 0 : range->count_up_to(wanted.first - 1);
  const std::uint32_t next = range->first + below * range->stride;
  if (next > wanted.first) return {wanted.count_up_to(next - 1)};
  const std::uint32_t position = positions_[range - ranges_.begin()] + below;
  if (wanted.stride % range->stride != 0) return {1, position};
  return {wanted.count_up_to(range->last()), position, wanted.stride / range->stride};
}

std::vector<Range> TaskIndexes::positions_of(const TaskIndexes& wanted) const {
  std::vector<Range> found;
  std::uint32_t position = 0;
  for (IndexRange rest : ranges_) {
    while (rest.count > 0) {
      const Match next = wanted.match(rest);
      const Range here{position, position + rest.take(next.count).count};
      position = here.end;
      if (!next.position) continue;
      if (found.empty() || found.back().end != here.first) found.push_back(here);
      found.back().end = here.end;
    }
  }
  return found;
}

// Slurm writes a stride only if the whole list has it, and cuts a long list short. This does not.
std::string TaskIndexes::to_string() const {
  const std::uint32_t max_without_stride = ranges_.size() == 1 ? 10 : 1000;
  std::vector<std::string> parts;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> plain;  // The first and the last of each.
  const auto write_plain = [&] {
    for (const auto& [first, last] : std::exchange(plain, {}))
      parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  };
  for (IndexRange rest : ranges_) {
    if (rest.stride > 1 && rest.count > max_without_stride) {
      write_plain();
      parts.push_back(fmt::format("{}-{}:{}", rest.first, rest.last(), rest.stride));
      continue;
    }
    while (rest.count > 0) {
      const IndexRange next = rest.take(rest.stride == 1 ? rest.count : 1);
      if (plain.empty() || plain.back().second + 1 != next.first) plain.emplace_back(next.first, 0);
      plain.back().second = next.last();
    }
  }
  write_plain();
  return fmt::format("{}", fmt::join(parts, ","));
}

}  // namespace ramify::client
