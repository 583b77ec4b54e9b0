#pragma once

#include "base/event_loop.h"
#include "launcher/agent/fence_tracker.h"
#include "launcher/agent/reporter.h"

namespace ramify::agent {

// Follows each rank's PMI connection, and polls this host's fences. It reports slow fences, answers
// status queries, and fails the step if a fence waits for a rank that has exited.
class FenceMonitor {
 public:
  using FindPending = std::function<std::vector<PendingCollective>()>;
  // A rank's MPI program has aborted or died. `cause` is for the launcher, if that ends the step.
  using OnProgramExit = std::function<void(Rank, proto::Failure cause)>;

  FenceMonitor(EventLoop& loop, Reporter& reporter, const RankSet& local_ranks, FindPending find,
               OnProgramExit on_program_exit);

  const RankSet& local_ranks() const { return local_ranks_; }
  FenceTracker& fences() { return fences_; }

  void on_initialized(Rank rank);
  void on_finalized(Rank rank);
  bool is_in_mpi(Rank rank) const { return initialized_.contains(rank); }
  bool has_connected(Rank rank) const { return connected_.contains(rank); }
  bool any_connected() const { return !connected_.empty(); }
  void on_abort(Rank rank, int code, std::string message);
  void on_client_lost(Rank rank);
  void on_exited(Rank rank);

  void watch(const proto::FenceId& fence);
  void on_status_query(const proto::AgentCommand::StatusQuery& query);
  // Brings fences() up to date.
  void poll();

 private:
  void poll_after(Duration delay);

  Reporter& reporter_;
  FenceTracker fences_;
  FindPending find_pending_;
  OnProgramExit on_program_exit_;
  Timer next_poll_;
  EventLoop& loop_;
  std::map<Rank, Timer> lost_clients_;  // Ranks that run on after their MPI program has died.
  const RankSet local_ranks_;
  RankSet initialized_;
  RankSet connected_;  // The ranks that have ever connected.
  RankSet exited_;
};

}  // namespace ramify::agent
