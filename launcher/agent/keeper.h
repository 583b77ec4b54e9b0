#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

#include "base/duration.h"
#include "launcher/agent/agent.h"

// The keeper is the agent's supervisor. It forks the agent and outlives it, so that however the
// agent ends, the step's processes, cgroup and directory are removed.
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

// "ramify agent", which a launch method runs. Returns the agent's status.
int run_keeper();
// The same, for a process whose standard input and output lead to the parent in the tree.
int supervise_agent(const tree::net::BootstrapRequest& bootstrap,
                    const ResourceResolver& resolve = {},
                    const std::optional<cgroup::Cgroup>& step_cgroup = std::nullopt);

// Runs `body` in a child with this standard input and output, which gets SIGTERM if we die.
Result<pid_t> fork_keeper(const Fd& in, const Fd& out, const std::function<int()>& body);
// Makes this process a subreaper that only SIGKILL ends. Returns the signals to wait for.
sigset_t become_keeper(std::initializer_list<int> more_signals = {});
// Returns a negative number if none of the signals arrives in time.
int wait_for_signal(const sigset_t& signals, Duration timeout);

// Kills all descendants of this process, which must block SIGCHLD, and then removes the sandbox.
// Returns whether all have died.
bool clean_up(StepSandbox& sandbox, TimePoint killing_began = Clock::now());

// For the agent: tells its keeper that the timeout for obeying SIGKILL runs from now.
void notify_kill_started(pid_t keeper);
// For the agent: acknowledges a signal. The keeper kills an agent that does not.
void ack_sigterm(pid_t keeper);

}  // namespace ramify::agent
