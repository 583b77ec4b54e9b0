#pragma once

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>

#include "base/duration.h"
#include "base/os/signals.h"
#include "cgroup/cpu_time.h"
#include "launcher/agent/agent.h"

// The keeper is the agent's supervisor. It forks the agent and outlives it, so that however the
// agent ends, the step's processes, cgroup and directory are removed.
namespace ramify::agent {

// Ramify's own signals to a keeper are real-time signals, because a site's Slurm sends the usual
// ones to every process of its job. The first three come from the agent, and the kernel delivers
// them in this order. The others come from the node daemon, to the keeper of a batch or extern
// step, where SIGTERM kills the step at once.
inline constexpr int kill_started_signal = NSIG - 5;  // The timeout for SIGKILL runs from now.
inline constexpr int ack_signal = NSIG - 4;           // The agent has handled a signal.
inline constexpr int step_done_signal = NSIG - 1;     // It has no child, and awaits another step.
inline constexpr int relay_signal = NSIG - 3;         // Its value is a signal for the script.
inline constexpr int end_signal = NSIG - 2;  // Send SIGTERM, and SIGCONT for stopped processes.

// Decides when a keeper kills an agent that does not acknowledge SIGTERM. One that does may take as
// long as its ranks' grace period. Silence is counted in ticks, so that time for which the keeper
// was stopped does not count. It does no I/O.
class AgentWatchdog {
 public:
  static constexpr Duration tick_interval{100};
  static constexpr Duration ack_timeout{2000};

  void on_sigterm() { awaits_ack_ = true; }
  void on_ack() { *this = {}; }
  bool needs_ticks() const { return awaits_ack_; }
  // Returns whether the agent must now be killed.
  bool tick() { return awaits_ack_ && (silence_ += tick_interval) >= ack_timeout; }

 private:
  bool awaits_ack_ = false;
  Duration silence_{};
};

// "ramify agent", which a launch method runs. Returns the agent's status.
int run_keeper();
// A keeper is a subreaper that blocks its signals, so that only SIGKILL ends it.
void become_keeper();
// Runs `body` in a new keeper with this standard input and output, which gets SIGTERM if we die.
// It gets `usage_file`, if that is set, as descriptor 3: see shared_usage.h.
Result<pid_t> fork_keeper(const Fd& in, const Fd& out, const std::function<int()>& body,
                          const Fd& usage_file = {});
// The body of a keeper whose standard input and output lead to the parent in the tree.
int supervise_agent(const tree::net::BootstrapRequest& bootstrap,
                    const ResourceResolver& resolve = {},
                    const std::optional<cgroup::Cgroup>& step_cgroup = std::nullopt);

// Runs `body` in a child of this keeper, which is no keeper itself.
Result<pid_t> fork_agent(const std::function<int()>& body);
struct AgentExit {
  int wait_status;
  TimePoint killing_began;  // When the step's processes first got SIGKILL.
};
// Supervises the agent until its step ends. Returns nothing if the agent awaits another.
std::optional<AgentExit> wait_for_agent(pid_t agent);

// Takes a keeper's next signal. Returns a negative number if none arrives in time.
int wait_for_signal(std::optional<Duration> timeout, siginfo_t* details = nullptr);
// Reaps the children that have exited, and returns whether any child is left. If `child` is among
// those reaped, `on_exit` is called.
bool reap_children(pid_t child = 0, const os::Signals::Exited& on_exit = nullptr);
struct ReapedUsage {
  cgroup::CpuTime time;
  std::uint64_t peak_bytes = 0;  // Of the largest process.
};
// What reap_children() has reaped since the last call. The kernel's own sums cannot be reset.
ReapedUsage take_reaped_usage();
struct CleanUp {
  TimePoint killing_began = Clock::now();
  // In a tree that heals, a child's keeper may be a child process too, and must outlive this one.
  bool spares_keepers = false;
};
// Kills all descendants of this process, which is a keeper or its agent, and then removes the
// sandbox. Returns whether all have died.
bool clean_up(StepSandbox& sandbox, const CleanUp& how = {});

}  // namespace ramify::agent
