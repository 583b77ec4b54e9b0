#include "launcher/agent/process_tracker.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/os/debug_log.h"
#include "base/text.h"
#include "cgroup/termination.h"

namespace ramify::agent {

using cgroup::Process;

std::map<Rank, std::vector<Process>> ProcessTracker::processes_by_rank(
    const std::vector<Process>& processes) const {
  std::map<pid_t, Rank> owners = ranks_;
  std::map<Rank, std::vector<Process>> found;
  for (const Process& process : processes) {
    for (const pid_t relative : {process.pid, process.group, process.parent}) {
      if (const auto owner = owners.find(relative); owner != owners.end()) {
        found[owners[process.pid] = owner->second].push_back(process);
        break;
      }
    }
  }
  return found;
}

void ProcessTracker::no_more_ranks() {
  state_.on_all_started();
  poll();
}

void ProcessTracker::remove(pid_t pid) {
  ranks_.erase(pid);
  if (ranks_.empty()) poll();
}

void ProcessTracker::forward(int signal) const {
  signal == SIGSTOP || signal == SIGCONT ? signal_all(process_set_.processes(), signal)
                                         : signal_ranks(signal);
}

void ProcessTracker::signal_those_catching(int signal) const {
  for (const Process& process : process_set_.processes()) {
    if (process.catches(signal)) kill(process.pid, signal);
  }
}

void ProcessTracker::kill_groups_of(const RankSet& dead) const {
  std::set<pid_t> groups;
  for (const auto& [pid, rank] : leaders_) {
    if (dead.contains(rank) && !ranks_.contains(pid)) groups.insert(pid);
  }
  if (groups.empty()) return;
  for (const Process& process : process_set_.processes()) {
    if (groups.contains(process.group)) kill(process.pid, SIGKILL);
  }
}

void ProcessTracker::end(int signal) {
  os::debug("sending {} to every process of the step", signal_name(signal));
  end_signal_ = signal;
  state_.on_end(signal);
  if (signal != SIGKILL) {
    // They are looked up first, since a handler may begin by ignoring further signals.
    const std::vector<Process> processes = cgroup::parents_first(process_set_.processes());
    cgroup::signal_and_continue(processes, [&] {
      signal_all(processes, signal);
      if (signal != SIGTERM)
        terminate_those_ignoring_signal(groups_of_ranks_ignoring_signal(processes));
    });
  }
  poll();
}

void ProcessTracker::signal_ranks(int signal) const {
  for (const auto& [pid, rank] : ranks_) {
    if (getpgid(pid) != pid) kill(pid, signal);
    kill(-pid, signal);
  }
}

void ProcessTracker::signal_all(const std::vector<Process>& processes, int signal) const {
  signal_ranks(signal);
  for (const Process& process : processes) {
    if (!ranks_.contains(process.group) && !ranks_.contains(process.pid)) kill(process.pid, signal);
  }
}

// A rank that handles the signal is left to end its own children.
std::vector<Process> ProcessTracker::groups_of_ranks_ignoring_signal(
    std::vector<Process> processes) const {
  std::set<pid_t> ignoring;
  for (const Process& process : processes) {
    if (ranks_.contains(process.pid) && process.ignores(end_signal_)) ignoring.insert(process.pid);
  }
  std::erase_if(processes, [&](const Process& process) {
    return !ignoring.contains(process.pid) && !ignoring.contains(process.group);
  });
  return processes;
}

// A script's background process ignores SIGINT, and need not run until the grace period is over.
void ProcessTracker::terminate_those_ignoring_signal(const std::vector<Process>& processes) {
  for (const Process& process : processes) {
    if (process.ignores(end_signal_) && terminated_.insert(process.pid).second)
      kill(process.pid, SIGTERM);
  }
}

void ProcessTracker::poll() {
  using Action = TeardownState::Action;
  if (!state_.needs_poll(!ranks_.empty())) return;
  const std::vector<Process> left = process_set_.processes();
  bool is_clean = ranks_.empty() && left.empty();
  if (!is_clean && state_.is_killing()) {
    for (const auto& [pid, rank] : ranks_) kill(pid, SIGKILL);
    is_clean = !kill_round(kill_schedule_, left, process_set_.cgroup());
    if (is_clean) report_survivors(left);
  }
  const auto [ranks_ended, action] = state_.on_poll(is_clean);
  if (action == Action::terminate_those_ignoring_signal) terminate_those_ignoring_signal(left);
  if (action != Action::none) next_poll_.after(cgroup::kill_interval, [this] { poll(); });
  if (ranks_ended) events_.on_ranks_ended();
  if (is_clean) events_.on_clean();
}

void ProcessTracker::report_survivors(std::vector<Process> left) const {
  const cgroup::ProcessTable table;
  for (const auto& [pid, rank] : ranks_) {
    const auto process = left.empty() ? table.find(pid) : std::nullopt;  // It left the cgroup.
    if (process) left.push_back(*process);
  }
  if (left.empty()) return;
  std::string text = table.describe_survivor(left.front());
  if (left.size() > 1) text += fmt::format(". In all, {} are stuck there", left.size());
  events_.on_survivors(std::move(text));
}

}  // namespace ramify::agent
