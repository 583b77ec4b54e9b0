#pragma once

#include <csignal>
#include <string_view>

#include "base/duration.h"
#include "launcher/agent/agent.h"

namespace ramify::agent {

inline constexpr std::string_view keeper_name = "ramify-keeper";

// What a starter runs. It forks the agent and outlives it, so that however the agent ends, the
// step's processes, cgroup and directory go too. Returns the agent's status.
int run_keeper();
// The same, for a process whose standard input and output lead to the parent.
int supervise_agent(const tree::net::BootstrapRequest& bootstrap, const PlanEditor& amend = {});

// Makes this process a subreaper that only SIGKILL ends. Returns the signals to wait for.
sigset_t become_keeper();

// Kills all below this process, which must block SIGCHLD, and then removes the premises.
// Returns whether all have died.
bool clean_up(StepSandbox& sandbox, TimePoint killing_began = Clock::now());

// For the agent: tells its keeper that the time which processes have to obey SIGKILL runs from now.
void notify_kill_started(pid_t keeper);
// For the agent: answers a signal. Its keeper kills it if it leaves SIGTERM unanswered.
void ack_sigterm(pid_t keeper);

}  // namespace ramify::agent
