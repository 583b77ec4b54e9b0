#include "launcher/agent/process_tracker.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/text.h"
#include "launcher/agent/keeper.h"

namespace ramify::agent {
namespace {

constexpr Duration review_interval{20};
constexpr Duration longest_review{250};  // Beyond that the agent was stopped, which must not count.
constexpr std::chrono::seconds time_for_nested_keepers{1};
constexpr std::chrono::seconds time_to_obey_sigkill{3};

void run_once(Callback& event) {
  if (event) std::exchange(event, nullptr)();
}

}  // namespace

ProcessTracker::ProcessTracker(EventLoop& loop, std::unique_ptr<cgroup::ProcessSet> process_set,
                               Events events)
    : process_set_(std::move(process_set)), events_(std::move(events)), next_review_(loop) {}

std::optional<Rank> ProcessTracker::leader_of(pid_t group) const {
  const auto leader = leaders_.find(group);
  return leader == leaders_.end() ? std::nullopt : std::optional(leader->second);
}

std::map<Rank, std::vector<cgroup::Process>> ProcessTracker::processes_by_rank(
    const std::vector<cgroup::Process>& processes) const {
  std::map<pid_t, Rank> owners = ranks_;
  std::map<Rank, std::vector<cgroup::Process>> found;
  for (const cgroup::Process& process : processes) {
    for (const pid_t kin : {process.pid, process.group, process.parent}) {
      if (const auto owner = owners.find(kin); owner != owners.end()) {
        found[owners[process.pid] = owner->second].push_back(process);
        break;
      }
    }
  }
  return found;
}

void ProcessTracker::no_more_ranks() {
  complete_ = true;
  review();
}

void ProcessTracker::remove(pid_t pid) {
  ranks_.erase(pid);
  if (ranks_.empty()) review();
}

void ProcessTracker::forward(int signal) const {
  signal == SIGSTOP || signal == SIGCONT ? signal_all(signal) : signal_ranks(signal);
}

void ProcessTracker::end(int signal) {
  ending_signal_ = signal;
  if (signal != SIGKILL) {
    // Looked up first, since a handler may begin by ignoring further signals.
    const auto deaf =
        signal == SIGTERM ? std::vector<cgroup::Process>() : groups_of_deaf_ranks(signal);
    signal_all(signal);
    terminate_the_deaf(deaf);
    signal_all(SIGCONT);
  }
  no_more_ranks();
}

void ProcessTracker::signal_ranks(int signal) const {
  for (const auto& [pid, rank] : ranks_) {
    if (getpgid(pid) != pid) kill(pid, signal);
    kill(-pid, signal);
  }
}

void ProcessTracker::signal_all(int signal) const {
  for (const cgroup::Process& process : process_set_->processes()) {
    if (!ranks_.contains(process.group) && !ranks_.contains(process.pid)) kill(process.pid, signal);
  }
  signal_ranks(signal);
}

// A rank that does hear the signal is left to end its own helpers.
std::vector<cgroup::Process> ProcessTracker::groups_of_deaf_ranks(int signal) const {
  std::vector<cgroup::Process> processes = process_set_->processes();
  std::set<pid_t> deaf;
  for (const cgroup::Process& process : processes) {
    if (ranks_.contains(process.pid) && process.ignores(signal)) deaf.insert(process.pid);
  }
  std::erase_if(processes, [&](const cgroup::Process& process) {
    return !deaf.contains(process.pid) && !deaf.contains(process.group);
  });
  return processes;
}

// What a script has put in the background ignores SIGINT, and need not sit out the grace.
void ProcessTracker::terminate_the_deaf(const std::vector<cgroup::Process>& processes) {
  for (const cgroup::Process& process : processes) {
    if (process.ignores(*ending_signal_) && terminated_.insert(process.pid).second)
      kill(process.pid, SIGTERM);
  }
}

void ProcessTracker::review() {
  const bool killing = ending_signal_ == SIGKILL;
  if (!events_.clean || !complete_ || (!ranks_.empty() && !killing)) return;
  const std::vector<cgroup::Process> left = process_set_->processes();
  const bool gone = ranks_.empty() && left.empty();
  const bool hopeless = !gone && time_killing_ >= time_to_obey_sigkill;
  if (hopeless) give_up(left);
  if (gone || hopeless || (!ending_signal_ && !end_is_expected_)) run_once(events_.ranks_ended);
  if (gone || hopeless) run_once(events_.clean);
  if (!events_.clean || !ending_signal_) return;

  if (killing) {
    kill_all(left);
    const TimePoint now = Clock::now();
    time_killing_ += std::min<Clock::duration>(now - last_kill_.value_or(now), longest_review);
    last_kill_ = now;
  } else if (*ending_signal_ != SIGTERM) {
    terminate_the_deaf(left);
    ending_signal_ = SIGTERM;
  }
  next_review_.after(review_interval, [this] { review(); });
}

// The keeper of a launch within a rank is given time to clean up after that launch.
void ProcessTracker::kill_all(const std::vector<cgroup::Process>& left) const {
  for (const auto& [pid, rank] : ranks_) kill(pid, SIGKILL);
  if (time_killing_ >= time_for_nested_keepers ||
      std::ranges::count(left, keeper_name, &cgroup::Process::name) == 0) {
    process_set_->kill();
    return;
  }
  for (const cgroup::Process& process : left) {
    if (process.name != keeper_name) kill(process.pid, SIGKILL);
  }
}

void ProcessTracker::give_up(std::vector<cgroup::Process> left) const {
  const cgroup::ProcessTable table;
  for (const auto& [pid, rank] : ranks_) {
    const auto process = left.empty() ? table.find(pid) : std::nullopt;  // It left the cgroup.
    if (process) left.push_back(*process);
  }
  if (left.empty()) return;
  std::string text = table.describe_survivor(left.front());
  if (left.size() > 1) text += fmt::format(". In all, {} are stuck there", left.size());
  events_.survived(std::move(text));
}

}  // namespace ramify::agent
