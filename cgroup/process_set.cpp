#include "cgroup/process_set.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ramify::cgroup {

ProcessSet::ProcessSet(std::optional<Cgroup> cgroup, Outsiders outsiders)
    : cgroup_(std::move(cgroup)), outsiders_(std::move(outsiders)) {
  if (!cgroup_) return;
  // Unlike cgroup.procs, version 1's `tasks` takes no lock that waits for the whole machine.
  const char* const file = cgroup_->is_v1() ? "tasks" : "cgroup.procs";
  attach_file_ = Fd(open((cgroup_->path() / file).c_str(), O_WRONLY | O_CLOEXEC));
  if (!cgroup_->is_v1()) directory_ = Fd(open(cgroup_->path().c_str(), O_PATH | O_CLOEXEC));
}

std::string_view ProcessSet::description() const {
  if (!cgroup_) return "its keeper alone";
  return cgroup_->is_v1() ? "cgroup v1" : "cgroup v2";
}

std::vector<Process> ProcessSet::processes() const {
  if (cgroup_) return cgroup_->processes();
  // A step that has left no child needs no walk through all of /proc.
  if (siginfo_t any{}; waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  return ProcessTable().descendants_of(getpid(), outsiders_ ? outsiders_() : std::set<pid_t>());
}

}  // namespace ramify::cgroup
