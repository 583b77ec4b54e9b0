#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

#include "launcher/agent/host_plan.h"
#include "launcher/eventlog/event_log.h"
#include "launcher/overlay/overlay_node.h"

namespace ramify::agent {

// Sends this host's failures, warnings and progress to the launcher. Ranks have the step's numbers.
class Reporter {
 public:
  Reporter(overlay::OverlayNode& overlay, const HostPlan& plan) : overlay_(overlay), plan_(plan) {}

  overlay::OverlayNode& overlay() const { return overlay_; }
  HostId host() const { return plan_.host; }

  // These two end the step, unless it is ending already or survives such a failure.
  void fail(Rank rank, proto::Failure cause) const;
  void fail_setup(const Error& error) const;
  // The launcher prints a warning once, however many hosts send it. Its text is shown after the
  // words "rank 3 on n1", or after "n1:" if there is no rank.
  void warn(std::optional<Rank> rank, std::string what, bool is_error = false) const;
  void warn(proto::AgentReport::Warning warning) const;
  // The launcher prints a note for each host.
  void note(std::string what) const;
  void note_if_verbose(std::string what) const;
  // These two send a report only if the user has asked for the ranks' processes.
  void note_start(Rank rank, pid_t pid) const;
  void note_exit(Rank rank, int wait_status) const;
  // Reports a stage for the event log, the first time that the host reaches it.
  void reach(eventlog::HostStage stage);

 private:
  overlay::OverlayNode& overlay_;
  const HostPlan& plan_;
  TimePoint start_ = Clock::now();
  std::set<eventlog::HostStage> reached_;
};

}  // namespace ramify::agent
