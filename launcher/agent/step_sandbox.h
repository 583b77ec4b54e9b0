#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cgroup/delegation.h"
#include "cgroup/process_set.h"

namespace ramify::agent {

// A node daemon, and every process that it starts, has the node's id in this variable.
inline constexpr const char* daemon_id_variable = "RAMIFY_DAEMON_ID";
std::string own_daemon_id();  // Empty outside a cluster.

// What a step has on one host besides its processes: a directory, and a cgroup. In a cluster's job
// the node daemon names that cgroup, beneath the job's, and removes it. Otherwise it is named like
// the directory. Below a daemon, the directory's name has the daemon's id and the keeper's pid.
class StepSandbox {
 public:
  static Result<StepSandbox> make(std::optional<cgroup::Cgroup> step_cgroup);
  // For an agent that was forked before its keeper made the directory.
  StepSandbox(std::filesystem::path directory, std::optional<cgroup::Cgroup> step_cgroup);
  // This user's directories that were made below a daemon with this id.
  static std::vector<std::filesystem::path> directories_of(std::string_view daemon_id);
  // For a daemon, once it has killed all orphans. It removes the directories of its dead keepers.
  static void remove_abandoned();

  const std::filesystem::path& directory() const { return directory_; }
  // Creates the cgroup. In a job that has one, `backend` has no effect.
  Result<cgroup::ProcessSet> make_process_set(cgroup::Backend backend,
                                              cgroup::ProcessSet::Outsiders outsiders) const;
  // This is no destructor, because only the keeper or the agent, whichever lives longer, calls it.
  void remove();

 private:
  std::filesystem::path directory_;
  std::optional<cgroup::Cgroup> step_cgroup_;
  cgroup::Delegation delegation_;
  cgroup::ParentCgroups parents_;
};

}  // namespace ramify::agent
