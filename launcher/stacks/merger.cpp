#include "launcher/stacks/merger.h"

#include <fmt/format.h>

#include <algorithm>

namespace ramify::stacks {
namespace {

constexpr std::size_t ranges_per_slice = 1024;

void clear_innermost_location(proto::Stack& stack) {
  if (stack.frames().empty()) return;
  proto::StackFrame& frame = *stack.mutable_frames(0);
  frame.clear_file();
  frame.clear_line();
  frame.clear_offset();
}

std::string key_of(proto::Stack stack) {
  clear_innermost_location(stack);
  return stack.SerializeAsString();
}

// Returns whether the set has anything from `start` on.
template <class Id, class Field>
bool store_slice(const RangeSet<Id>& set, std::size_t start, Field& field) {
  const auto ranges = set.ranges();
  for (std::size_t i = start; i < std::min(ranges.size(), start + ranges_per_slice); ++i) {
    field.Add(ranges[i].first);
    field.Add(ranges[i].end);
  }
  return start < ranges.size();
}

}  // namespace

proto::Stack missing_stack(std::string why, proto::Stack::Condition condition) {
  proto::Stack stack;
  stack.set_condition(condition);
  stack.set_remark(std::move(why));
  return stack;
}

void ResultMerger::add(const proto::QueryResult& result) {
  processes_.insert(processes_.end(), result.processes().begin(), result.processes().end());
  for (const proto::StackGroup& group : result.groups())
    add(group.stack(), load_ranges<Rank>(group.ranks()), load_ranges<HostId>(group.hosts()));
  answered_ |= load_ranges<HostId>(result.answered_hosts());
  if (!result.has_progress()) return;
  if (!progress_) progress_.emplace();
  progress_->MergeFrom(result.progress());  // A field that is false or empty replaces nothing.
}

void ResultMerger::add(const proto::Stack& stack, const RankSet& ranks, const HostSet& hosts) {
  std::string key = key_of(stack);
  if (groups_.size() >= max_groups && !stack.frames().empty() && !groups_.contains(key)) {
    proto::Stack rest = missing_stack(fmt::format("only {} different ones are kept", max_groups));
    rest.set_is_side_thread(stack.is_side_thread());
    add(rest, ranks, hosts);
    return;
  }
  Group& group = groups_.try_emplace(std::move(key), Group{stack}).first->second;
  if (!stack.frames().empty() &&
      stack.frames(0).SerializeAsString() != group.stack.frames(0).SerializeAsString()) {
    clear_innermost_location(group.stack);
  }
  group.ranks |= ranks;
  group.hosts |= hosts;
}

proto::QueryResult ResultMerger::merged() const {
  proto::QueryResult result;
  if (progress_) *result.mutable_progress() = *progress_;
  result.mutable_processes()->Add(processes_.begin(), processes_.end());
  std::sort(result.mutable_processes()->pointer_begin(), result.mutable_processes()->pointer_end(),
            [](const auto* one, const auto* other) { return one->rank() < other->rank(); });

  std::vector<const Group*> order;
  order.reserve(groups_.size());
  for (const auto& [key, group] : groups_) order.push_back(&group);
  std::ranges::stable_sort(order, {}, [](const Group* group) {
    return std::pair(max_ranks - group->ranks.size(),
                     group->ranks.empty() ? 0 : group->ranks.ranges().front().first);
  });
  for (const Group* group : order) {
    proto::StackGroup& entry = *result.add_groups();
    *entry.mutable_stack() = group->stack;
    store_ranges(group->ranks, *entry.mutable_ranks());
    store_ranges(group->hosts, *entry.mutable_hosts());
  }
  return result;
}

// A set with many gaps travels in slices, which the receiver's merger joins again.
std::vector<proto::QueryResult> ResultMerger::pages(std::uint32_t number) const {
  constexpr std::size_t overhead = 8;  // A tag, with a length or a number.
  std::vector<proto::QueryResult> all(1);
  std::size_t filled = overhead;
  const auto page_for = [&](const auto& entry) -> proto::QueryResult& {
    const std::size_t size = entry.ByteSizeLong() + overhead;
    filled += size;
    if (filled <= max_page_bytes) return all.back();
    filled = overhead + size;
    return all.emplace_back();
  };
  if (progress_) *page_for(*progress_).mutable_progress() = *progress_;
  for (const proto::RankProcess& process : processes_) *page_for(process).add_processes() = process;
  for (const auto& [key, group] : groups_) {
    for (std::size_t start = 0;; start += ranges_per_slice) {
      proto::StackGroup slice;
      const bool has_ranks = store_slice(group.ranks, start, *slice.mutable_ranks());
      if (!store_slice(group.hosts, start, *slice.mutable_hosts()) && !has_ranks) break;
      *slice.mutable_stack() = group.stack;
      *page_for(slice).add_groups() = slice;
    }
  }
  for (std::size_t start = 0;; start += ranges_per_slice) {
    proto::QueryResult slice;
    if (!store_slice(answered_, start, *slice.mutable_answered_hosts())) break;
    page_for(slice).MergeFrom(slice);
  }
  for (proto::QueryResult& page : all) page.set_number(number);
  return all;
}

}  // namespace ramify::stacks
