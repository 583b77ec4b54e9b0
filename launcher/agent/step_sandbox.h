#pragma once

#include <filesystem>
#include <optional>

#include "cgroup/delegation.h"
#include "cgroup/process_set.h"

namespace ramify::agent {

// What a step has on one host besides its processes: a directory, and a cgroup. In a cluster's job
// the node daemon names that cgroup, beneath the job's, and removes it. Otherwise it is named like
// the directory.
class StepSandbox {
 public:
  static Result<StepSandbox> make(std::optional<cgroup::Cgroup> step_cgroup);

  const std::filesystem::path& directory() const { return directory_; }
  // Creates the cgroup. In a job that has one, `backend` has no effect.
  Result<cgroup::ProcessSet> make_process_set(cgroup::Backend backend,
                                              cgroup::ProcessSet::Outsiders outsiders) const;
  // This is no destructor, because only the keeper or the agent, whichever lives longer, calls it.
  void remove();

 private:
  StepSandbox(std::filesystem::path directory, std::optional<cgroup::Cgroup> step_cgroup);

  std::filesystem::path directory_;
  std::optional<cgroup::Cgroup> step_cgroup_;
  cgroup::Delegation delegation_;
  cgroup::ParentCgroups parents_;
};

}  // namespace ramify::agent
