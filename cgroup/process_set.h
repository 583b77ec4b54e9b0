#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "base/fd.h"
#include "base/os/spawn.h"
#include "cgroup/cgroup.h"

// Finds, signals and kills the processes of a step.
namespace ramify::cgroup {

// All the processes of a step on one host, whatever groups and sessions they have made since. They
// are those in the step's cgroup. Without one, they are the descendants of the caller, which must
// be a subreaper, except for its children that `outsiders` names.
class ProcessSet {
 public:
  using Outsiders = std::function<std::set<pid_t>()>;

  ProcessSet(std::optional<Cgroup> cgroup, Outsiders outsiders);

  const std::optional<Cgroup>& cgroup() const { return cgroup_; }
  std::string_view description() const;  // Such as "cgroup v2", for -v.
  os::CgroupFds attach_fds() const { return {directory_.get(), attach_file_.get()}; }
  std::vector<Process> processes() const;

 private:
  std::optional<Cgroup> cgroup_;
  Outsiders outsiders_;
  Fd directory_;
  Fd attach_file_;
};

inline constexpr Duration kill_interval{20};
inline constexpr Duration kill_timeout{3000};

// Decides what each round of SIGKILL does. A rank that launches a step has keepers below it, which
// are spared at first so that they can clean up. It does no I/O.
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
