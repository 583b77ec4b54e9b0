#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "cgroup/cgroup.h"

namespace ramify::cgroup {

// An empty cgroup with one child, which is kept under another name until a later job takes it.
// Creating and removing the two costs more than half as much as running a shell. Only version 1 can
// rename a cgroup. What the last job has left in memory stays charged, so a job that has a limit
// must not take one.
class SpareCgroup {
 public:
  // Returns nothing, and leaves the cgroups alone, unless `child` and its parent have no process,
  // no other cgroup and no memory limit.
  static std::optional<SpareCgroup> keep_parent_of(const Cgroup& child, std::string_view name);

  SpareCgroup(SpareCgroup&& other) noexcept : cgroup_(std::exchange(other.cgroup_, {})) {}
  SpareCgroup& operator=(SpareCgroup&& other) noexcept {
    std::swap(cgroup_, other.cgroup_);
    return *this;
  }
  ~SpareCgroup();

  // Returns whether it has become `sibling`, which the caller then owns.
  bool rename_to(const Cgroup& sibling);

 private:
  explicit SpareCgroup(Cgroup cgroup) : cgroup_(std::move(cgroup)) {}

  std::optional<Cgroup> cgroup_;
};

}  // namespace ramify::cgroup
