#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/cpu_set.h"
#include "base/error.h"
#include "cgroup/process_table.h"

namespace ramify::cgroup {

enum class Backend : std::uint32_t { automatic, v2, v1, none };  // The values of --cgroup.

inline constexpr std::string_view job_prefix = "job_";  // Begins the name of a job's cgroup.

struct OutOfMemory {
  std::uint64_t limit = 0;  // 0 if the host, or a cgroup that is not Ramify's, was full.
  std::uint64_t peak = 0;
};

// A control group of version 2, or of version 1's memory hierarchy. It need not exist.
class Cgroup {
 public:
  Cgroup(std::filesystem::path path, bool is_v1) : path_(std::move(path)), is_v1_(is_v1) {}

  const std::filesystem::path& path() const { return path_; }
  std::string name() const { return path_.filename(); }
  bool is_v1() const { return is_v1_; }
  Cgroup parent() const { return {path_.parent_path(), is_v1_}; }
  Cgroup child(std::string_view name) const { return {path_ / name, is_v1_}; }
  std::vector<Cgroup> children() const;

  Status create() const;
  // Removes the cgroup unless it has processes or children, in which case it returns false.
  bool remove() const;
  // Removes the whole subtree. Processes that are still there move to the caller's own cgroup.
  void destroy() const;

  bool lists(const char* file, std::string_view word) const;
  bool write(const char* file, std::string_view text) const;

  // These two cover the whole subtree.
  std::vector<pid_t> pids() const;
  std::vector<Process> processes() const;
  bool attach(pid_t pid) const { return write("cgroup.procs", std::to_string(pid)); }

  // Version 2 allows this only in a cgroup that holds no process itself.
  void enable_controllers_for_children(bool enable = true) const;
  // Returns whether the kernel will enforce the limit.
  bool limit_memory(std::uint64_t bytes) const;
  // With version 2's cpuset controller, processes cannot widen their CPU masks beyond `cpus`.
  void limit_cpus(const CpuSet& cpus) const;
  bool has_memory_controller() const { return is_v1_ || lists("cgroup.controllers", "memory"); }
  std::uint64_t peak_memory() const;  // 0 if the kernel keeps none, as version 2 before Linux 5.19.
  // Set if the kernel has killed a process here for lack of memory. The limit is this cgroup's own,
  // or else its job's.
  std::optional<OutOfMemory> oom_kill() const;

 private:
  std::string read(const char* file) const;
  std::uint64_t read_number(const char* file) const;
  std::uint64_t reached_limit() const;

  std::filesystem::path path_;
  bool is_v1_;
};

// The cgroups that this process is in. Ramify creates its own only beneath them.
struct ParentCgroups {
  std::optional<Cgroup> v2;
  std::optional<Cgroup> v1_memory;

  static ParentCgroups find();
  // Reads the text of /proc/self/cgroup and /proc/self/mountinfo.
  static ParentCgroups parse(std::string_view memberships, std::string_view mounts);

  // Returns nothing for Backend::none, and for Backend::automatic if neither version is writable.
  Result<std::optional<Cgroup>> create_child(Backend backend, std::string_view name) const;
};

}  // namespace ramify::cgroup
