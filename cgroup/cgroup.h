#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ramify::cgroup {

// A directory of either version's file system, which need not exist.
class Cgroup {
 public:
  explicit Cgroup(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  Cgroup parent() const { return Cgroup(path_.parent_path()); }
  Cgroup child(std::string_view name) const { return Cgroup(path_ / name); }

  Status create() const;
  // With all beneath it. Processes that are still there move to the parent.
  void destroy() const;

  // Empty if there is no such file.
  std::string read(const char* file) const;
  std::uint64_t read_number(const char* file) const;
  bool lists(const char* file, std::string_view word) const;
  bool write(const char* file, std::string_view text) const;

  // Those here and beneath.
  std::vector<pid_t> pids() const;

 private:
  std::vector<Cgroup> children() const;

  std::filesystem::path path_;
};

// The cgroups that this process was started in. Ramify works only beneath them.
struct ParentCgroups {
  std::optional<Cgroup> v2;
  std::optional<Cgroup> v1_memory;

  static ParentCgroups find();
  // From the text of /proc/self/cgroup and /proc/self/mountinfo.
  static ParentCgroups parse(std::string_view memberships, std::string_view mounts);
};

}  // namespace ramify::cgroup
