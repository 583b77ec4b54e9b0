#include "cgroup/spare_cgroup.h"

#include <sys/stat.h>

#include <cstdint>
#include <cstdio>

#include "base/file.h"
#include "base/text.h"

namespace ramify::cgroup {
namespace {

// A job may have changed its own cgroups. A directory has two links, and one more for each child.
bool is_as_created(const Cgroup& cgroup, nlink_t children) {
  constexpr std::uint64_t unlimited = std::uint64_t{1} << 62U;  // The kernel shows nearly 2^63.
  struct stat directory{};
  if (stat(cgroup.path().c_str(), &directory) != 0 || directory.st_nlink != 2 + children)
    return false;
  const std::string limit = read_file(cgroup.path() / "memory.limit_in_bytes").value_or("");
  return parse_number<std::uint64_t>(trim(limit)) > unlimited &&
         read_file(cgroup.path() / "tasks").value_or("unknown").empty();
}

}  // namespace

std::optional<SpareCgroup> SpareCgroup::keep_parent_of(const Cgroup& child, std::string_view name) {
  const Cgroup parent = child.parent();
  if (!child.is_v1() || !is_as_created(parent, 1) || !is_as_created(child, 0)) return std::nullopt;
  Cgroup spare = parent.parent().child(name);
  if (std::rename(parent.path().c_str(), spare.path().c_str()) != 0) return std::nullopt;
  return SpareCgroup(std::move(spare));
}

SpareCgroup::~SpareCgroup() {
  if (cgroup_) cgroup_->destroy();
}

bool SpareCgroup::rename_to(const Cgroup& sibling) {
  if (!cgroup_ || std::rename(cgroup_->path().c_str(), sibling.path().c_str()) != 0) return false;
  cgroup_.reset();
  return true;
}

}  // namespace ramify::cgroup
