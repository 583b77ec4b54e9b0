#pragma once

#include "launcher/agent/fence_monitor.h"
#include "launcher/agent/process_tracker.h"

namespace ramify::agent {

// Warns when ranks have initialized MPI without contacting a PMI server, so that each runs as a
// singleton, "rank 0 of 1". It polls one rank, ever more rarely, until any rank connects.
class SingletonDetector {
 public:
  SingletonDetector(EventLoop& loop, const HostPlan& plan, const ProcessTracker& tracker,
                    const FenceMonitor& clients, const Reporter& reporter);

  void on_exited(Rank rank);

 private:
  void poll();
  std::optional<std::string> find_cause(pid_t pid, int depth) const;
  void warn();

  const HostPlan& plan_;
  const ProcessTracker& tracker_;
  const FenceMonitor& clients_;
  const Reporter& reporter_;
  TimePoint start_ = Clock::now();
  Timer next_poll_;
  proto::AgentReport::Warning warning_;  // Filled in once a singleton has been found.
};

// Given the text of /proc/PID/smaps: the path of an MPI library that has been initialized there.
std::optional<std::string> initialized_mpi_in(std::string_view smaps);
// Given the text of /proc/PID/environ: why that process's MPI `library` has not contacted the
// agent. Returns nothing if the process belongs to another launcher.
std::optional<std::string> explain_singleton(const HostPlan& plan, std::string_view variables,
                                             std::string_view library);

}  // namespace ramify::agent
