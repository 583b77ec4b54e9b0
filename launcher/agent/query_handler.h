#pragma once

#include "launcher/agent/fence_monitor.h"
#include "launcher/agent/process_tracker.h"
#include "launcher/agent/tracer_pool.h"

namespace ramify::agent {

// Answers the launcher's queries for processes and stacks. A new query cancels the previous one.
// This host's result is merged with its subtree's and sent up: once if all come soon, and otherwise
// at intervals, so that a slow or silent host delays only its own part.
class QueryHandler {
 public:
  struct Host {
    HostId id;
    RankSet ranks;
    FenceMonitor& fence_monitor;
    const std::optional<ProcessTracker>& tracker;
  };

  QueryHandler(EventLoop& loop, os::Signals& signals, overlay::OverlayNode& overlay, Host host);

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
  void answer(const Processes& processes);
  void add(const proto::QueryResult& result);
  void send();

  EventLoop& loop_;
  os::Signals& signals_;
  overlay::OverlayNode& overlay_;
  Host host_;
  bool ranks_have_started_ = false;

  proto::InspectQuery query_;
  HostSet awaited_;
  std::optional<stacks::ResultMerger> unsent_;
  Timer send_timer_;
  std::optional<TracerPool> tracers_;
};

}  // namespace ramify::agent
