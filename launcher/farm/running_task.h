#pragma once

#include <array>
#include <optional>
#include <set>
#include <vector>

#include "base/os/signals.h"
#include "cgroup/memory_limit.h"
#include "cgroup/process_set.h"
#include "launcher/farm/report_sender.h"

namespace ramify::farm {

// An attempt that has just started. Its process leads a group.
struct StartedTask {
  pid_t pid = 0;
  std::array<Fd, 2> pipes;               // Its output, and its errors unless those go there too.
  std::optional<cgroup::Cgroup> cgroup;  // Its own, if the agent limits its memory.
};

// Follows one attempt on its first host: it forwards the output, enforces the limits, and ends
// whatever the task leaves behind.
class RunningTask {
 public:
  struct Context {
    EventLoop& loop;
    os::Signals& signals;
    ReportSender& reports;
    const proto::FarmSettings& settings;
    // The agent's descendants, with parents first.
    std::function<const std::vector<cgroup::Process>&()> descendants;
  };

  // `on_ended` may destroy this object.
  RunningTask(const Context& context, AttemptId id, StartedTask started,
              std::function<void(Outcome)> on_ended);
  RunningTask(const RunningTask&) = delete;
  RunningTask& operator=(const RunningTask&) = delete;
  ~RunningTask();

  void signal(int signal) const;
  // Sends SIGTERM, and SIGKILL after the grace period. The attempt can no longer succeed.
  void terminate(Outcome::Cause cause);
  void kill();

 private:
  std::vector<cgroup::Process> find_processes();
  void limit_memory();
  void read_pipes();
  void read(std::size_t stream);
  void on_exit(int wait_status);
  void kill_after_lingering();
  bool has_open_pipe() const { return pipes_[0] || pipes_[1]; }
  void finish();

  const Context& context_;
  pid_t pid_;
  std::set<pid_t> groups_;  // Its own, and those that its descendants have been seen in.
  std::array<std::optional<FdWatcher>, 2> pipes_;
  std::optional<cgroup::Cgroup> cgroup_;
  std::optional<cgroup::MemoryLimit> memory_limit_;
  std::function<void(Outcome)> on_ended_;
  Outcome outcome_;
  TimePoint start_ = Clock::now();

  std::shared_ptr<Callback> resume_;  // Set while it waits for room to send output.
  std::size_t read_since_kill_ = 0;
  bool has_exited_ = false;
  bool is_killed_ = false;
  cgroup::KillSchedule kill_schedule_{std::chrono::seconds(1)};
  Timer deadline_;
  Timer next_step_;
};

}  // namespace ramify::farm
