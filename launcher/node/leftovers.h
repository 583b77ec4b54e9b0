#pragma once

#include <span>
#include <string_view>

#include "base/error.h"
#include "cgroup/cgroup.h"

// What an earlier daemon of this node has left behind. All the daemons of one node of one cluster
// have the same id. It is in the names of their cgroups and their steps' directories, and in the
// environment of every process that they start, by which those are found where there is no cgroup.
namespace ramify::node {

// Kills this user's processes that are in one of the cgroups or carry the id, with all their
// descendants, and then removes the steps' directories. It blocks, and fails if a process survives.
// The caller, its ancestors and its children are spared.
Status end_leftovers(std::string_view id, std::span<const cgroup::Cgroup> cgroups);

}  // namespace ramify::node
