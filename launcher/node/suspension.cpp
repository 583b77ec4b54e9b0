#include "launcher/node/suspension.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include "base/os/executable.h"
#include "cgroup/process_set.h"

namespace ramify::node {

Suspension::Suspension(EventLoop& loop, FindProcesses find_processes)
    : find_processes_(std::move(find_processes)), next_round_(loop) {
  stop_all();
}

// Children go on first, so that no shell finds its foreground job stopped.
void Suspension::continue_all() const {
  std::vector<cgroup::Process> processes = users_processes();
  std::ranges::reverse(processes);
  signal_all(processes, SIGCONT);
}

// Later rounds catch a process that was being forked, and the ranks of a step that was starting.
void Suspension::stop_all() {
  std::vector<cgroup::Process> running = users_processes();
  std::erase_if(running, [](const cgroup::Process& each) { return each.state == 'T'; });
  signal_all(running, SIGSTOP);
  next_round_.after(Duration(running.empty() ? 1000 : 50), [this] { stop_all(); });
}

std::vector<cgroup::Process> Suspension::users_processes() const {
  std::vector<cgroup::Process> processes = find_processes_();
  // After an upgrade, Ramify's processes do not all run the same file.
  std::erase_if(processes, [own = os::own_executable().filename()](const cgroup::Process& each) {
    return os::executable_of(each.pid).filename() == own;
  });
  return processes;
}

}  // namespace ramify::node
