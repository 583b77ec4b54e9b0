#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/os/spawn.h"
#include "cgroup/cgroup.h"

namespace ramify::cgroup {

// All the processes of a step on one host, whatever groups and sessions they have made since. They
// are those in the step's cgroup. Without one, they are the descendants of the caller, which must
// be a subreaper, except for its children that `outsiders` names.
class ProcessSet {
 public:
  using Outsiders = std::function<std::set<pid_t>()>;

  ProcessSet(std::optional<Cgroup> cgroup, Outsiders outsiders);

  const std::optional<Cgroup>& cgroup() const { return cgroup_; }
  // Completes "contained by ...".
  std::string_view description() const;
  os::CgroupFds attach_fds() const { return {directory_.get(), attach_file_.get()}; }
  std::vector<Process> processes() const;

 private:
  std::optional<Cgroup> cgroup_;
  Outsiders outsiders_;
  Fd directory_;
  Fd attach_file_;
};

}  // namespace ramify::cgroup
