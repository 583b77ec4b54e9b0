#include "cgroup/delegation.h"

#include <sys/xattr.h>
#include <unistd.h>

namespace ramify::cgroup {
namespace {

constexpr std::string_view leaf_name = "ramify.leaf";

}  // namespace

void Delegation::begin() {
  const std::optional<Cgroup> own = ParentCgroups::find().v2;
  if (!own || !own->has_memory_controller() || own->lists("cgroup.subtree_control", "memory") ||
      own->name() == leaf_name || own->pids() != std::vector{getpid()} ||
      !own->child(leaf_name).create()) {
    return;
  }
  leaf_ = own->child(leaf_name);
  if (leaf_->attach(getpid())) own->enable_controllers_for_children();
}

void Delegation::begin_for_daemons() {
  const std::optional<Cgroup> own = ParentCgroups::find().v2;
  if (own && (!own->name().ends_with(".service") ||
              getxattr(own->path().c_str(), "user.delegate", nullptr, 0) > 0)) {
    begin();
  }
}

ParentCgroups Delegation::join() {
  ParentCgroups parents = ParentCgroups::find();
  if (parents.v2 && parents.v2->name() == leaf_name)
    parents.v2 = leaf_.emplace(*parents.v2).parent();
  return parents;
}

void Delegation::end() {
  if (!leaf_) return;
  const Cgroup parent = leaf_->parent();
  for (const Cgroup& sibling : parent.children()) {
    if (sibling.name().starts_with("ramify.") && sibling.name() != leaf_name) return;
  }
  parent.enable_controllers_for_children(false);
  // A process that is exiting cannot be moved, and keeps the leaf busy for a moment.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    for (const pid_t pid : leaf_->pids()) parent.attach(pid);
    if (leaf_->remove()) break;
    usleep(1000);
  }
  leaf_.reset();
}

}  // namespace ramify::cgroup
