#include "cgroup/process_set.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/fd.h"
#include "base/text.h"

namespace ramify::cgroup {
namespace {

using Made = Result<std::unique_ptr<ProcessSet>>;

class Descendants final : public ProcessSet {
 public:
  explicit Descendants(std::function<std::set<pid_t>()> outsiders)
      : outsiders_(std::move(outsiders)) {}

  std::string_view description() const override { return "its keeper alone"; }

  std::vector<Process> processes() const override {
    // The usual end needs no walk through all of /proc.
    if (siginfo_t any{}; waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
    return ProcessTable().descendants_of(getpid(), outsiders_());
  }

 private:
  std::function<std::set<pid_t>()> outsiders_;
};

// What the two versions have in common.
class CgroupProcessSet : public ProcessSet {
 public:
  CgroupProcessSet(Cgroup cgroup, const char* door)
      : cgroup_(std::move(cgroup)),
        door_(open((cgroup_.path() / door).c_str(), O_WRONLY | O_CLOEXEC)) {}

  os::CgroupFds attach_fds() const override { return {.file = door_.get()}; }
  void attach(pid_t pid) override { cgroup_.write("cgroup.procs", std::to_string(pid)); }

  std::vector<Process> processes() const override {
    const ProcessTable table;
    std::vector<Process> living;
    for (const pid_t pid : cgroup_.pids()) {
      if (auto process = table.find(pid)) living.push_back(std::move(*process));
    }
    return living;
  }

 protected:
  const Cgroup& cgroup() const { return cgroup_; }

 private:
  Cgroup cgroup_;
  Fd door_;
};

class Version1 final : public CgroupProcessSet {
 public:
  // Unlike cgroup.procs, `tasks` takes no lock that waits for the whole machine.
  explicit Version1(const Cgroup& cgroup) : CgroupProcessSet(cgroup, "tasks") {}

  std::string_view description() const override { return "cgroup v1"; }

  bool limit_memory(std::uint64_t bytes) override {
    if (!cgroup().write("memory.limit_in_bytes", std::to_string(bytes))) return false;
    cgroup().write("memory.memsw.limit_in_bytes", std::to_string(bytes));
    cgroup().write("memory.swappiness", "0");
    cgroup().write("memory.oom_control", "0");  // An inherited 1 would hang them instead.
    limit_ = bytes;
    return true;
  }

  MemoryStats memory() const override {
    const auto refusals =
        cgroup().read_number("memory.failcnt") + cgroup().read_number("memory.memsw.failcnt");
    const std::uint64_t peak = cgroup().read_number("memory.max_usage_in_bytes");
    return {.peak_bytes = peak,
            .limit_reached = refusals > 0 || (limit_ && peak >= *limit_),
            .kernel_killed = value_of("oom_kill", cgroup().read("memory.oom_control")) > 0U};
  }

 private:
  std::optional<std::uint64_t> limit_;
};

class Version2 final : public CgroupProcessSet {
 public:
  explicit Version2(const Cgroup& cgroup)
      : CgroupProcessSet(cgroup, "cgroup.procs"),
        directory_(open(cgroup.path().c_str(), O_PATH | O_CLOEXEC)) {}

  std::string_view description() const override { return "cgroup v2"; }
  os::CgroupFds attach_fds() const override {
    return {directory_.get(), CgroupProcessSet::attach_fds().file};
  }

  bool limit_memory(std::uint64_t bytes) override {
    cgroup().write("memory.swap.max", "0");
    return cgroup().write("memory.max", std::to_string(bytes));
  }

  void limit_cpus(const CpuSet& cpus) override { cgroup().write("cpuset.cpus", cpus.to_string()); }

  MemoryStats memory() const override {
    const std::string events = cgroup().read("memory.events");
    return {.peak_bytes = cgroup().read_number("memory.peak"),
            .limit_reached = value_of("oom", events) > 0U,
            .kernel_killed = value_of("oom_kill", events) > 0U};
  }

  void kill() override {
    if (!cgroup().write("cgroup.kill", "1")) ProcessSet::kill();  // It came with Linux 5.14.
  }

 private:
  Fd directory_;
};

Made make_version1(const CgroupPath& address) {
  if (!address.parents.v1_memory) return fail("its memory hierarchy is not mounted");
  const Cgroup cgroup = address.parents.v1_memory->child(address.name);
  return cgroup.create().map([&] { return std::make_unique<Version1>(cgroup); });
}

Made make_version2(const CgroupPath& address) {
  const std::optional<Cgroup>& home = address.parents.v2;
  if (!home) return fail("it is not mounted");
  if (access((home->path() / "cgroup.procs").c_str(), W_OK) != 0) {
    return fail("the cgroup {} is not delegated to this user", home->path().native());
  }
  if (home->lists("cgroup.type", "threaded")) {
    return fail("the cgroup {} is for threads", home->path().native());
  }
  const Cgroup cgroup = home->child(address.name);
  return cgroup.create().map([&] { return std::make_unique<Version2>(cgroup); });
}

}  // namespace

void ProcessSet::kill() {
  for (const Process& process : processes()) ::kill(process.pid, SIGKILL);
}

void CgroupPath::destroy() const {
  for (const auto& home : {parents.v2, parents.v1_memory}) {
    if (home) home->child(name).destroy();
  }
}

Made make_process_set(Backend backend, const CgroupPath& address,
                      std::function<std::set<pid_t>()> outsiders) {
  if (backend == Backend::v1 || backend == Backend::v2) {
    const bool is_v1 = backend == Backend::v1;
    return (is_v1 ? make_version1 : make_version2)(address).map_error([&](const Error& error) {
      return Error{fmt::format("cannot use cgroup v{}: {}", is_v1 ? 1 : 2, error.message)};
    });
  }
  if (backend == Backend::automatic) {
    // Where version 1 has the memory controller, version 2 cannot have it.
    for (const auto make : {make_version1, make_version2}) {
      if (Made container = make(address)) return container;
    }
  }
  return std::make_unique<Descendants>(std::move(outsiders));
}

}  // namespace ramify::cgroup
