#include "launcher/agent/fence_tracker.h"

namespace ramify::agent {

void FenceTracker::enter(const FenceKey& key, OnRelease release) {
  const std::pair fence{key.name, entries_by_name_[key.name]++};
  if (watched_.contains(key.name) && watched_[key.name].number <= fence.second)
    watched_.erase(key.name);
  std::erase_if(pending_, [&](const PendingCollective& any) { return any.key.name == key.name; });
  entered_[fence] = key.ranks;
  on_transition_(fence.first, fence.second, false);
  tree_.enter(key, [this, fence, release = std::move(release)](std::vector<Contribution> chunks) {
    entered_.erase(fence);
    on_transition_(fence.first, fence.second, true);
    release(std::move(chunks));
  });
}

std::vector<proto::FenceId> FenceTracker::unfinished() const {
  std::vector<proto::FenceId> fences;
  const auto add = [&](const std::string& name, std::uint64_t number, const RankSet& members) {
    if (members.empty()) return;
    proto::FenceId& fence = fences.emplace_back();
    fence.set_name(name);
    fence.set_number(number);
    store_ranges(members, *fence.mutable_ranks());
  };
  for (const auto& [fence, members] : entered_) add(fence.first, fence.second, members);
  for (const auto& [key, entered] : pending_) add(key.name, next_number(key.name), key.ranks);
  return fences;
}

RankSet FenceTracker::waiting_ranks() const {
  RankSet ranks;
  for (const auto& [fence, members] : entered_) ranks |= local_ranks_ & members;
  for (const auto& [key, entered] : pending_) ranks |= entered;
  return ranks;
}

void FenceTracker::watch(const proto::FenceId& fence) {
  const RankSet local_members = local_ranks_ & load_ranges<Rank>(fence.ranks());
  if (fence.number() >= next_number(fence.name()) && !local_members.empty())
    watched_[fence.name()] = {fence.number(), local_members};
}

RankSet FenceTracker::missing_from(std::string_view name) const {
  RankSet all;
  for (const auto& [watched_name, watched] : watched_) {
    if (!name.empty() && name != watched_name) continue;
    RankSet missing = watched.local_members & local_ranks_;
    for (const auto& [key, entered] : pending_) {
      if (key.name == watched_name) missing = missing - entered;
    }
    all |= missing;
  }
  return all;
}

std::uint64_t FenceTracker::next_number(const std::string& name) const {
  const auto entries = entries_by_name_.find(name);
  return entries == entries_by_name_.end() ? 0 : entries->second;
}

}  // namespace ramify::agent
