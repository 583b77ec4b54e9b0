#include "launcher/node/extern_step.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/cpu_set.h"
#include "cgroup/termination.h"
#include "launcher/agent/keeper.h"
#include "launcher/agent/usage_meter.h"
#include "launcher/node/keeper_channel.h"

namespace ramify::node {

Result<cgroup::Process> find_adoptable(pid_t pid) {
  const cgroup::ProcessTable table;
  const std::vector<cgroup::Process> tree = table.tree_of(pid);
  struct stat owner{};
  if (tree.empty() || stat(fmt::format("/proc/{}", pid).c_str(), &owner) != 0)
    return fail("there is no process {} on this host", pid);
  if (owner.st_uid != getuid()) return fail("process {} is another user's", pid);
  if (table.role_of(pid) != cgroup::Role::none ||
      std::ranges::count(table.tree_of(getpid()), pid, &cgroup::Process::pid) > 0)
    return fail("process {} is part of the cluster or of a job already", pid);
  for (const cgroup::Process& process : tree) {
    if (table.role_of(process.pid) == cgroup::Role::daemon)
      return fail("the cluster itself runs below process {}, and would end with the job", pid);
  }
  return tree.front();
}

std::vector<cgroup::Process> find_adopted(const std::vector<cgroup::Process>& known,
                                          const std::optional<cgroup::Cgroup>& step_cgroup) {
  auto found = step_cgroup ? step_cgroup->processes() : std::vector<cgroup::Process>();
  std::set<pid_t> seen;
  for (const cgroup::Process& process : found) seen.insert(process.pid);
  for (const cgroup::Process& earlier : known) {
    if (seen.contains(earlier.pid)) continue;
    for (const cgroup::Process& process : cgroup::ProcessTable().tree_of(earlier.pid)) {
      if (seen.insert(process.pid).second) found.push_back(process);
    }
  }
  return found;
}

// The processes are not this keeper's children, so it polls. That also follows the descendants of
// a process that the kernel will not move into the cgroup.
int run_extern_step(pid_t pid, const CpuSet& cpus,
                    const std::optional<cgroup::Cgroup>& step_cgroup) {
  if (step_cgroup && !step_cgroup->create()) return 0;
  std::vector<cgroup::Process> processes = cgroup::ProcessTable().tree_of(pid);
  for (const cgroup::Process& process : processes) {
    if (step_cgroup) step_cgroup->attach(process.pid);
    for (const cgroup::Process& thread : cgroup::ProcessTable().threads_of(process.pid)) {
      if (!cpus.empty()) set_affinity(cpus, thread.pid);
    }
  }
  agent::UsageMeter meter(agent::SharedUsage::inherited());
  meter.adopt(processes);
  const auto one_task = [&] { return agent::UsageMeter::ProcessesByTask{{Rank{0}, processes}}; };
  meter.sample(one_task, agent::UsageMeter::Depth::quick);
  proto::KeeperReport adopted;
  adopted.set_adopted(true);
  std::ignore = send_on_channel(STDIN_FILENO, adopted);  // A daemon that dies sends SIGTERM.

  std::optional<cgroup::KillSchedule> killing;
  for (Duration pause{250}; !processes.empty();) {
    const int signal = agent::wait_for_signal(pause);
    processes = find_adopted(processes, step_cgroup);
    // Nothing is known of these processes once they have exited, so each round counts their time.
    using enum agent::UsageMeter::Depth;
    meter.sample(one_task, Clock::now() < meter.next_sample() ? quick : full);
    if (signal == agent::end_signal) cgroup::terminate_all(processes);
    if (signal == agent::end_signal || signal == SIGTERM) pause = cgroup::kill_interval;
    if (signal == SIGTERM && !killing) killing.emplace(Duration::zero());
    if (killing && !kill_round(*killing, processes)) break;
  }
  proto::StepEnd end;
  end.set_is_clean(true);  // The processes were never below this keeper.
  end.mutable_reaped();
  if (!processes.empty())
    end.set_survivor(cgroup::ProcessTable().describe_survivor(processes.front()));
  report_step_end(std::move(end));
  return 0;
}

}  // namespace ramify::node
