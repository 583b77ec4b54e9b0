#pragma once

#include <optional>
#include <span>

#include "base/duration.h"
#include "cgroup/cgroup.h"

namespace ramify::cgroup {

inline constexpr Duration kill_interval{20};
inline constexpr Duration kill_timeout{3000};

// Decides what each round of SIGKILL does. Keepers among the processes, as of a launch within a
// rank, are spared at first so that they can clean up. It does no I/O.
class KillSchedule {
 public:
  enum class Round { spare_keepers, kill_all, give_up };

  explicit KillSchedule(Clock::duration keeper_timeout, Clock::duration timeout = kill_timeout)
      : keeper_timeout_(keeper_timeout), timeout_(timeout) {}

  Round next(TimePoint now, bool has_keepers);

 private:
  Clock::duration keeper_timeout_;
  Clock::duration timeout_;
  Clock::duration elapsed_{};
  std::optional<TimePoint> last_round_;
};

void signal_all(std::span<const Process> processes, int signal);
// Runs the schedule's next round on `processes`, which are those of `cgroup` if that is set.
// Returns false once it is time to give up on them.
bool kill_round(KillSchedule& schedule, std::span<const Process> processes,
                const std::optional<Cgroup>& cgroup = std::nullopt);

}  // namespace ramify::cgroup
