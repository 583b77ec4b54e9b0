#pragma once

#include <optional>
#include <set>
#include <string>

#include "launcher/eventlog/event_log.h"
#include "launcher/overlay/overlay_node.h"

namespace ramify::agent {

// How the parts of an agent speak to the launcher, in their host's name.
class Reporter {
 public:
  Reporter(overlay::OverlayNode& overlay, HostId host, bool report_stages)
      : overlay_(overlay), host_(host), report_stages_(report_stages) {}

  overlay::OverlayNode& overlay() const { return overlay_; }
  HostId host() const { return host_; }

  // Ends the step, unless it is ending already.
  void fail(Rank rank, proto::Failure cause) const;
  // Said once, however many hosts say the same. `what` continues "rank 3 on n1 ...", or "n1: ".
  void warn(std::optional<Rank> rank, std::string what, bool is_error = false) const;
  // Said for each host.
  void note(std::string what) const;
  // Only the first time counts.
  void reach(eventlog::HostStage stage);

 private:
  overlay::OverlayNode& overlay_;
  HostId host_;
  bool report_stages_;
  TimePoint start_ = Clock::now();
  std::set<eventlog::HostStage> reached_;
};

}  // namespace ramify::agent
