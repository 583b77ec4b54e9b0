#include "launcher/inspect/dossier.h"

#include <fmt/format.h>

namespace ramify::inspect {
namespace {

constexpr std::size_t ranges_per_slice = 1024;

void forget_innermost_place(wire::Stack& stack) {
  if (stack.frames().empty()) return;
  wire::Frame& frame = *stack.mutable_frames(0);
  frame.clear_file();
  frame.clear_line();
  frame.clear_offset();
}

std::string identity_of(wire::Stack stack) {
  forget_innermost_place(stack);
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

class Binder {
 public:
  explicit Binder(std::uint32_t number) : number_(number) { turn_page(); }

  template <class Message>
  wire::Findings& page_for(const Message& entry) {
    const std::size_t size = entry.ByteSizeLong() + overhead;
    if (filled_ + size > largest_page) turn_page();
    filled_ += size;
    return pages_.back();
  }

  std::vector<wire::Findings> finish() && { return std::move(pages_); }

 private:
  static constexpr std::size_t overhead = 8;  // A tag, with a length or a number.

  void turn_page() {
    pages_.emplace_back().set_number(number_);
    filled_ = overhead;
  }

  std::uint32_t number_;
  std::vector<wire::Findings> pages_;
  std::size_t filled_ = 0;
};

}  // namespace

wire::Stack missing_stack(std::string why) {
  wire::Stack stack;
  stack.set_remark(std::move(why));
  return stack;
}

void Dossier::add(const wire::Findings& findings) {
  processes_.insert(processes_.end(), findings.processes().begin(), findings.processes().end());
  for (const wire::Group& group : findings.groups()) {
    add(group.stack(), load_bounds<Rank>(group.ranks()), load_bounds<HostId>(group.hosts()));
  }
  answered_ |= load_bounds<HostId>(findings.answered());
}

void Dossier::add(const wire::Stack& stack, const RankSet& ranks, const HostSet& hosts) {
  std::string identity = identity_of(stack);
  if (groups_.size() >= most_groups && !stack.frames().empty() && !groups_.contains(identity)) {
    wire::Stack rest = missing_stack(fmt::format("only {} different ones are kept", most_groups));
    rest.set_is_side_thread(stack.is_side_thread());
    add(rest, ranks, hosts);
    return;
  }
  Group& group = groups_.try_emplace(std::move(identity), Group{stack}).first->second;
  if (!stack.frames().empty() &&
      stack.frames(0).SerializeAsString() != group.stack.frames(0).SerializeAsString()) {
    forget_innermost_place(group.stack);
  }
  group.ranks |= ranks;
  group.hosts |= hosts;
}

wire::Findings Dossier::whole() const {
  wire::Findings findings;
  findings.mutable_processes()->Add(processes_.begin(), processes_.end());
  std::sort(findings.mutable_processes()->pointer_begin(),
            findings.mutable_processes()->pointer_end(),
            [](const auto* one, const auto* other) { return one->rank() < other->rank(); });

  std::vector<const Group*> order;
  order.reserve(groups_.size());
  for (const auto& [identity, group] : groups_) order.push_back(&group);
  std::ranges::stable_sort(order, {}, [](const Group* group) {
    return std::pair(max_ranks - group->ranks.size(),
                     group->ranks.empty() ? 0 : group->ranks.ranges().front().first);
  });
  for (const Group* group : order) {
    wire::Group& entry = *findings.add_groups();
    *entry.mutable_stack() = group->stack;
    store_bounds(group->ranks, *entry.mutable_ranks());
    store_bounds(group->hosts, *entry.mutable_hosts());
  }
  return findings;
}

// A set with many gaps travels in slices, which the next dossier joins again.
std::vector<wire::Findings> Dossier::pages(std::uint32_t number) const {
  Binder binder(number);
  for (const wire::Process& process : processes_)
    *binder.page_for(process).add_processes() = process;
  for (const auto& [identity, group] : groups_) {
    for (std::size_t start = 0;; start += ranges_per_slice) {
      wire::Group slice;
      const bool has_ranks = store_slice(group.ranks, start, *slice.mutable_ranks());
      if (!store_slice(group.hosts, start, *slice.mutable_hosts()) && !has_ranks) break;
      *slice.mutable_stack() = group.stack;
      *binder.page_for(slice).add_groups() = slice;
    }
  }
  for (std::size_t start = 0;; start += ranges_per_slice) {
    wire::Findings slice;
    if (!store_slice(answered_, start, *slice.mutable_answered())) break;
    binder.page_for(slice).MergeFrom(slice);
  }
  return std::move(binder).finish();
}

}  // namespace ramify::inspect
