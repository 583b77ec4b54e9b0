#pragma once

#include "base/event_loop.h"
#include "launcher/agent/fence_watch.h"
#include "launcher/agent/reporter.h"

namespace ramify {

// Looks at this host's fences now and then. It reports those that are slow, answers the roll call,
// and fails the step when a rank has exited that some fence still waits for.
class Lookout {
 public:
  using FindGatherings = std::function<std::vector<Gathering>()>;

  Lookout(EventLoop& loop, Reporter& reporter, const RankSet& local_ranks, FindGatherings find);

  Collective& collective() { return fences_; }
  const FenceWatch& fences() const { return fences_; }

  void rank_initialized(Rank rank);
  void rank_finalized(Rank rank) { initialized_.erase(rank); }
  bool is_within_mpi(Rank rank) const { return initialized_.contains(rank); }
  bool has_called(Rank rank) const { return called_.contains(rank); }
  bool anyone_has_called() const { return !called_.empty(); }
  void program_vanished(Rank rank);
  void rank_exited(Rank rank, bool succeeded);

  void watch(const wire::Fence& fence);
  void answer(const wire::Order::RollCall& call);
  // Brings fences() up to date.
  void look();

 private:
  void look_after(Duration delay);

  Reporter& reporter_;
  FenceWatch fences_;
  FindGatherings find_gatherings_;
  Timer next_look_;
  EventLoop& loop_;
  std::map<Rank, Timer> bereaved_;  // Wrappers that have outlived their programs.
  RankSet running_;
  RankSet initialized_;
  RankSet called_;  // At any time.
  RankSet exited_;
};

}  // namespace ramify
