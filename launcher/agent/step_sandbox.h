#pragma once

#include <filesystem>

#include "cgroup/delegation.h"
#include "cgroup/process_set.h"

namespace ramify::agent {

// What a step has on one host besides its processes: a directory, and a cgroup of the same name.
class StepSandbox {
 public:
  static Result<StepSandbox> make();

  const std::filesystem::path& directory() const { return directory_; }
  const cgroup::CgroupPath& cgroup() const { return cgroup_; }

  // Not left to a destructor: of keeper and agent, only the one that outlives the other does it.
  void remove();

 private:
  explicit StepSandbox(std::filesystem::path directory);

  std::filesystem::path directory_;
  cgroup::CgroupPath cgroup_;
  cgroup::Delegation delegation_;
};

}  // namespace ramify::agent
