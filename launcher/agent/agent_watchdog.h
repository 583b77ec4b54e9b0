#pragma once

#include <optional>

#include "base/duration.h"

namespace ramify::agent {

// Decides when a keeper kills an agent that does not acknowledge SIGTERM. One that does may take as
// long as its ranks' grace period. Silence is counted in ticks, so that time for which the keeper
// was stopped does not count. It does no I/O.
class AgentWatchdog {
 public:
  static constexpr Duration tick_interval{100};
  static constexpr Duration ack_timeout{2000};

  void on_sigterm() { silence_ = silence_.value_or(Duration::zero()); }
  void on_ack() { silence_.reset(); }
  bool needs_ticks() const { return silence_.has_value(); }
  // Returns whether the agent must now be killed.
  bool tick() { return silence_ && (*silence_ += tick_interval) >= ack_timeout; }

 private:
  std::optional<Duration> silence_;
};

}  // namespace ramify::agent
