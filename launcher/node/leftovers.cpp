#include "launcher/node/leftovers.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "cgroup/process_set.h"
#include "launcher/agent/step_sandbox.h"

namespace ramify::node {
namespace {

std::set<pid_t> self_and_ancestors() {
  std::set<pid_t> pids;
  const cgroup::ProcessTable table;
  for (auto process = table.find(getpid()); process && pids.insert(process->pid).second;)
    process = table.find(process->parent);
  return pids;
}

// Unset if the process has dropped the variable, or never had it.
std::optional<std::string> daemon_id_in(const std::filesystem::path& process_directory) {
  const std::string environment = read_file(process_directory / "environ").value_or("");
  const auto id = find_variable(split(environment, '\0'), agent::daemon_id_variable);
  return id ? std::optional(std::string(*id)) : std::nullopt;
}

std::vector<cgroup::Process> processes_with(std::string_view id) {
  const std::set<pid_t> spared = self_and_ancestors();
  std::vector<cgroup::Process> found;
  std::map<pid_t, std::vector<cgroup::Process>> unmarked_children;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry("/proc", gone), end; entry != end;
       entry.increment(gone)) {
    const auto pid = parse_number<pid_t>(entry->path().filename().native());
    struct stat owner{};
    if (!pid || spared.contains(*pid) || stat(entry->path().c_str(), &owner) != 0 ||
        owner.st_uid != getuid())
      continue;
    const auto process = cgroup::ProcessTable().find(*pid);
    if (!process || process->parent == getpid()) continue;
    const auto own_id = daemon_id_in(entry->path());
    if (own_id == id) found.push_back(*process);
    if (!own_id) unmarked_children[process->parent].push_back(*process);
  }
  for (std::size_t next = 0; next < found.size(); ++next)
    std::ranges::move(unmarked_children[found[next].pid], std::back_inserter(found));
  return found;
}

}  // namespace

Status end_leftovers(std::string_view id, std::span<const cgroup::Cgroup> cgroups) {
  for (cgroup::KillSchedule schedule({});; std::this_thread::sleep_for(cgroup::kill_interval)) {
    std::vector<cgroup::Process> processes = processes_with(id);
    for (const cgroup::Cgroup& each : cgroups)
      std::ranges::move(each.processes(), std::back_inserter(processes));
    if (processes.empty()) break;
    if (!kill_round(schedule, processes)) {
      return fail("an earlier daemon's {}",
                  cgroup::ProcessTable().describe_survivor(processes.front()));
    }
  }
  for (const auto& directory : agent::StepSandbox::directories_of(id)) {
    std::error_code ignored;
    std::filesystem::remove_all(directory, ignored);
  }
  return {};
}

}  // namespace ramify::node
