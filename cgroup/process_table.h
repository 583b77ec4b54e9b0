#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cgroup/cpu_time.h"

namespace ramify::cgroup {

// What /proc/PID/stat says of a process or a thread.
struct Process {
  pid_t pid;
  pid_t parent;
  pid_t group;
  std::string name;  // The program's file name, cut short, unless it has chosen another.
  char state;        // As ps shows it.
  std::uint64_t resident_bytes;
  std::uint64_t ignored_signals;  // Bit n - 1 stands for signal n.
  std::uint64_t caught_signals;
  CpuTime cpu_time{};  // With that of the children that it has waited for.

  bool ignores(int signal) const { return (ignored_signals >> (signal - 1)) & 1U; }
  bool catches(int signal) const { return (caught_signals >> (signal - 1)) & 1U; }
};

// The counters that show whether a thread does anything.
struct ThreadActivity {
  pid_t id;
  char state;
  std::chrono::nanoseconds cpu_time{};
  std::uint64_t sleeps = 0;     // Its voluntary context switches.
  std::string kernel_function;  // Where it sleeps. Empty if it runs, or if that is not shown.
};

// Ramify's processes that others must recognize. Any program can take any name, so a process
// declares its role by holding a marker descriptor, which it loses when it runs another program.
enum class Role { none, keeper, daemon };
void declare_role(Role role);

// The living processes, as /proc shows them at the moment of asking. Zombies are left out.
class ProcessTable {
 public:
  explicit ProcessTable(std::filesystem::path root = "/proc") : root_(std::move(root)) {}

  std::optional<Process> find(pid_t pid) const;
  Role role_of(pid_t pid) const;
  // Parents come before their children. The `excluded` and their descendants are left out.
  std::vector<Process> descendants_of(pid_t ancestor, const std::set<pid_t>& excluded = {}) const;
  // The process, if it lives, and then its descendants.
  std::vector<Process> tree_of(pid_t root) const;
  std::vector<Process> threads_of(pid_t pid) const;
  std::vector<ThreadActivity> activity_of(pid_t pid) const;
  // The bytes that the process has written, and that its first thread has read. Other threads'
  // reading is left out, since monitors poll files. Linux does not count send and recv.
  std::uint64_t bytes_moved(pid_t pid) const;
  // The kernel's function in which the thread sleeps, or nothing.
  std::string kernel_function_of(pid_t thread) const;
  // Whether the signal has been sent to the process, and not yet delivered.
  bool has_pending(pid_t pid, int signal) const;

  // The most that has been resident since the process began its program.
  std::uint64_t peak_bytes(pid_t pid) const;
  // The memory that the kernel could not simply drop, with shared pages divided among their users.
  // This is slow, since the kernel walks the page tables.
  std::uint64_t own_bytes(const Process& process) const;
  // Gives "process 71 (solver) outlived SIGKILL in state D, waiting in nfs_wait_bit", and advice.
  std::string describe_survivor(const Process& process) const;

 private:
  std::vector<Process> all() const;
  std::string read(pid_t pid, const char* file) const;

  std::filesystem::path root_;
};

// The number after `key` in lines such as "oom_kill 1" or "Pss_Anon: 12 kB".
std::optional<std::uint64_t> value_of(std::string_view key, std::string_view lines);

}  // namespace ramify::cgroup
