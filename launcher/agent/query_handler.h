#pragma once

#include "launcher/agent/fence_monitor.h"
#include "launcher/agent/process_tracker.h"
#include "launcher/agent/progress_monitor.h"
#include "launcher/agent/tracer_pool.h"

namespace ramify::agent {

// Answers the launcher's queries for processes, stacks and progress. A new query cancels the
// previous one. This host's result is merged with its subtree's and sent up: once if all come soon,
// and otherwise at intervals, so that a slow or silent host delays only its own part.
class QueryHandler {
 public:
  QueryHandler(EventLoop& loop, os::Signals& signals, const Reporter& reporter,
               FenceMonitor& fence_monitor, const std::optional<ProcessTracker>& tracker);

  void on_query(std::string_view query);
  void on_child_result(std::string_view result);
  void on_ranks_started();

  // The tracers are the agent's child processes, but no part of the step.
  std::set<pid_t> tracer_pids() const { return tracers_ ? tracers_->pids() : std::set<pid_t>(); }

 private:
  using Processes = std::map<Rank, proto::RankProcess>;

  Processes list_ranks() const;
  Processes find_programs() const;
  void answer_pids();
  void answer_processes();
  void trace();
  void check_progress();
  void sample_next();
  void answer(const Processes& processes, proto::QueryResult result = {});
  void add(const proto::QueryResult& result);
  void send();

  EventLoop& loop_;
  os::Signals& signals_;
  const Reporter& reporter_;
  FenceMonitor& fence_monitor_;
  const std::optional<ProcessTracker>& tracker_;
  const HostId host_ = reporter_.host();
  bool ranks_have_started_ = false;

  proto::InspectQuery query_;
  HostSet awaited_;
  std::optional<stacks::ResultMerger> unsent_;
  Timer send_timer_;
  std::optional<TracerPool> tracers_;
  ProgressMonitor progress_;
  Timer next_samples_;
};

// A rank is often a script that runs the user's program. This chooses the largest of its processes
// that is neither a wrapper, such as a shell or `time`, nor a small utility, such as `sleep`. Of
// equals it takes the rank's `own`, or else the first. There must be one.
const cgroup::Process& choose_program(std::span<const cgroup::Process> processes, pid_t own,
                                      const std::function<std::string(pid_t)>& executable);

}  // namespace ramify::agent
