#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "cgroup/delegation.h"

namespace ramify::node {

// The cgroup beneath which a node daemon creates one for each job. Its name is the same for every
// daemon of the node, so a new daemon finds what a dead one left, and kills that. The constructor
// may block, and may move this process into a transient systemd scope.
class NodeCgroup {
 public:
  explicit NodeCgroup(const std::string& name);
  NodeCgroup(const NodeCgroup&) = delete;
  NodeCgroup& operator=(const NodeCgroup&) = delete;
  ~NodeCgroup();

  const std::optional<cgroup::Cgroup>& get() const { return cgroup_; }
  // The child that keeps the login session open after the daemon has left it, or 0.
  pid_t session_holder() const { return session_holder_; }

 private:
  void enter_systemd_scope(const cgroup::Cgroup& own);

  cgroup::Delegation delegation_;
  std::optional<cgroup::Cgroup> cgroup_;
  pid_t session_holder_ = 0;
};

}  // namespace ramify::node
