#include "cgroup/termination.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>
#include <utility>

#include "cgroup/process_set.h"

namespace ramify::cgroup {
namespace {

constexpr Duration sigcont_delivery_timeout{500};

// A SIGSTOP may have been on its way when the process was read.
bool is_stopped(const Process& process) {
  const ProcessTable table;
  return table.has_pending(process.pid, SIGSTOP) ||
         table.find(process.pid).value_or(process).state == 'T';
}

void await_sigcont_delivery(std::span<const pid_t> pids) {
  const ProcessTable table;
  const TimePoint deadline = Clock::now() + sigcont_delivery_timeout;
  for (const pid_t pid : pids) {
    while (table.has_pending(pid, SIGCONT) && Clock::now() < deadline)
      std::this_thread::sleep_for(Duration(1));
  }
}

}  // namespace

std::vector<Process> parents_first(std::vector<Process> processes) {
  std::map<pid_t, pid_t> parents;
  for (const Process& process : processes) parents[process.pid] = process.parent;
  std::map<pid_t, std::size_t> depths;
  for (const Process& process : processes) {
    // The list is not read at one instant, so a reused pid could make a cycle.
    std::size_t& depth = depths[process.pid];
    for (pid_t pid = process.parent; parents.contains(pid) && depth < parents.size(); ++depth)
      pid = parents.at(pid);
  }
  std::ranges::stable_sort(processes, {}, [&](const Process& any) { return depths.at(any.pid); });
  return processes;
}

// When two signals are pending, the handler of the higher one runs first. That of bash jumps out of
// its `wait` and never returns, so SIGCONT would cost it the trap for SIGTERM. A process that
// catches SIGCONT therefore gets it only if it is stopped, and must have taken it before the other.
void signal_and_continue(std::span<const Process> processes, const std::function<void()>& send) {
  std::vector<pid_t> catching;
  for (const Process& process : processes) {
    if (!process.catches(SIGCONT)) continue;
    if (is_stopped(process)) kill(process.pid, SIGCONT);
    catching.push_back(process.pid);
  }
  await_sigcont_delivery(catching);
  send();
  for (const Process& process : processes) {
    if (!process.catches(SIGCONT)) kill(process.pid, SIGCONT);
  }
}

void terminate_all(std::vector<Process> processes) {
  processes = parents_first(std::move(processes));
  signal_and_continue(processes, [&] { signal_all(processes, SIGTERM); });
}

}  // namespace ramify::cgroup
