#pragma once

#include <algorithm>

#include "base/duration.h"

namespace ramify::node {

// Decides when the keeper of a script kills it because the node's daemon is stopped, by a signal or
// a debugger. The controller is about to run such a job again elsewhere, and the daemon, which
// would otherwise end this run first, cannot. It does no I/O and reads no clock.
class DaemonWatchdog {
 public:
  // `max_silence` is zero for a job that never runs again elsewhere.
  explicit DaemonWatchdog(Duration max_silence) : max_silence_(max_silence) {}

  bool is_needed() const { return max_silence_ > Duration::zero(); }
  // Takes the daemon's state as ps shows it, and returns whether the script must now be killed.
  bool on_state(char state, TimePoint now) {
    if (state != 'T' && state != 't') {
      stopped_since_ = TimePoint::max();
      return false;
    }
    stopped_since_ = std::min(stopped_since_, now);
    return is_needed() && now - stopped_since_ >= max_silence_;
  }

 private:
  Duration max_silence_;
  TimePoint stopped_since_ = TimePoint::max();
};

}  // namespace ramify::node
