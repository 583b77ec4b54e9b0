#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/cpu_set.h"
#include "base/os/spawn.h"
#include "cgroup/cgroup.h"
#include "cgroup/process_table.h"

namespace ramify::cgroup {

enum class Backend : std::uint32_t { automatic, v2, v1, none };

struct MemoryStats {
  std::uint64_t peak_bytes = 0;  // 0 if it is not known.
  bool limit_reached = false;
  bool kernel_killed = false;  // For lack of memory, be it here or on the whole host.
};

// All the processes of a step on one host, whatever groups and sessions they have made since.
class ProcessSet {
 public:
  virtual ~ProcessSet() = default;

  // Completes "contained by ...".
  virtual std::string_view description() const = 0;
  virtual os::CgroupFds attach_fds() const { return {}; }
  // Moves in a process that runs already, if the kernel lets it.
  virtual void attach(pid_t) {}

  // Returns whether the kernel will enforce it.
  virtual bool limit_memory(std::uint64_t /*bytes*/) { return false; }
  // Where the kernel can, it keeps the processes from widening their own CPU masks.
  virtual void limit_cpus(const CpuSet&) {}

  virtual std::vector<Process> processes() const = 0;
  virtual MemoryStats memory() const { return {}; }
  virtual void kill();
};

// Where a step's cgroup would be. The agent makes it; the keeper, which outlives it, destroys it.
struct CgroupPath {
  ParentCgroups parents;
  std::string name;

  void destroy() const;
};

// Without a cgroup, the container holds the caller's descendants, which as a subreaper it cannot
// lose. `outsiders` gives those of its children that do not belong.
Result<std::unique_ptr<ProcessSet>> make_process_set(Backend backend, const CgroupPath& address,
                                                     std::function<std::set<pid_t>()> outsiders);

}  // namespace ramify::cgroup
