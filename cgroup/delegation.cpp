#include "cgroup/delegation.h"

#include <unistd.h>

#include <array>
#include <utility>

#include "base/text.h"

namespace ramify::cgroup {
namespace {

constexpr std::string_view leaf_name = "ramify.launcher";
constexpr std::array controllers{"memory", "cpuset"};

void switch_controllers(const Cgroup& cgroup, char sign) {
  for (const char* name : controllers) {
    cgroup.write("cgroup.subtree_control", fmt::format("{}{}", sign, name));
  }
}

}  // namespace

void Delegation::begin() {
  const std::optional<Cgroup> home = ParentCgroups::find().v2;
  if (!home || !home->lists("cgroup.controllers", "memory") ||
      !trim(home->read("cgroup.subtree_control")).empty() ||
      home->pids() != std::vector{getpid()} || !home->child(leaf_name).create()) {
    return;
  }
  leaf_ = home->child(leaf_name);
  if (leaf_->write("cgroup.procs", "0")) switch_controllers(*home, '+');
}

void Delegation::join(ParentCgroups& parents) {
  if (parents.v2 && parents.v2->path().filename() == leaf_name) {
    leaf_ = std::exchange(parents.v2, parents.v2->parent());
  }
}

void Delegation::end() {
  if (!leaf_) return;
  switch_controllers(leaf_->parent(), '-');
  std::exchange(leaf_, std::nullopt)->destroy();
}

}  // namespace ramify::cgroup
