#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "cgroup/delegation.h"

namespace ramify::node {

// The cgroup beneath which a node daemon creates one for each job. Its name is the same for every
// daemon of the node, so a new daemon finds what a dead one left. The constructor may block, and
// may move this process into a transient systemd scope.
class NodeCgroup {
 public:
  explicit NodeCgroup(const std::string& daemon_id);
  NodeCgroup(const NodeCgroup&) = delete;
  NodeCgroup& operator=(const NodeCgroup&) = delete;
  ~NodeCgroup();

  // Those that earlier daemons have left.
  std::vector<cgroup::Cgroup> earlier_ones() const;
  // Removes those, and creates this daemon's own if it may.
  void create();

  const std::optional<cgroup::Cgroup>& get() const { return cgroup_; }
  // The child that keeps the login session open after the daemon has left it, or 0.
  pid_t session_holder() const { return session_holder_; }

 private:
  void enter_systemd_scope(const cgroup::Cgroup& own);

  std::string name_;
  cgroup::Delegation delegation_;
  cgroup::ParentCgroups parents_;
  std::optional<cgroup::Cgroup> cgroup_;
  pid_t session_holder_ = 0;
};

}  // namespace ramify::node
