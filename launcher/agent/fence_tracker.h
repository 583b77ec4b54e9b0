#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/collective.h"
#include "launcher/spec/messages.pb.h"

namespace ramify::agent {

// Passes fences from this host's PMI servers to the tree, and records which the host waits in,
// and which of its ranks another host waits for. It does no I/O.
class FenceTracker final : public Collective {
 public:
  // Called when the host enters a fence, and again when it leaves it.
  using OnTransition = std::function<void(std::string_view name, std::uint64_t number, bool left)>;

  FenceTracker(Collective& tree, RankSet local_ranks, OnTransition on_transition)
      : tree_(tree),
        local_ranks_(std::move(local_ranks)),
        on_transition_(std::move(on_transition)) {}

  void contribute(const FenceKey& key, Bytes chunk) override {
    tree_.contribute(key, std::move(chunk));
  }
  void enter(const FenceKey& key, OnRelease release) override;
  void receive_early(const FenceKey& key, const OnChunk& take) override {
    tree_.receive_early(key, take);
  }
  bool has_room(const std::function<void()>& retry) override { return tree_.has_room(retry); }

  // Sets the fences that some local ranks have entered, but not yet all.
  void set_pending(std::vector<PendingCollective> pending) { pending_ = std::move(pending); }
  // The fences that some rank of this host waits in, and the ranks that wait.
  std::vector<proto::FenceId> unfinished() const;
  RankSet waiting_ranks() const;

  // No fence waits for these ranks any more.
  void excuse(const RankSet& dead) { local_ranks_ = local_ranks_ - dead; }
  // Notes a fence that some host has reported as slow.
  void watch(const proto::FenceId& fence);
  // This host's ranks that have not entered the watched fence of this name, or if that is empty,
  // some watched fence.
  RankSet missing_from(std::string_view name = {}) const;

 private:
  struct Watched {
    std::uint64_t number;
    RankSet local_members;
  };

  std::uint64_t next_number(const std::string& name) const;

  Collective& tree_;
  RankSet local_ranks_;
  OnTransition on_transition_;

  std::map<std::string, std::uint64_t> entries_by_name_;
  std::map<std::pair<std::string, std::uint64_t>, RankSet> entered_;
  std::vector<PendingCollective> pending_;
  std::map<std::string, Watched> watched_;
};

}  // namespace ramify::agent
