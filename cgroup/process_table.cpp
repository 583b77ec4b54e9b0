#include "cgroup/process_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::cgroup {
namespace {

// The fields of /proc/PID/stat, by their numbers in proc(5).
enum StatField {
  state = 3,
  ppid = 4,
  pgrp = 5,
  utime = 14,
  stime,
  cutime,
  cstime,
  num_threads = 20,
  rss = 24,
  sigignore = 33,
  sigcatch
};

constexpr int role_descriptor = 63;  // A process that has just started uses only lower ones.

std::string marker_of(Role role) { return fmt::format("ramify-role-{}", static_cast<int>(role)); }

}  // namespace

void declare_role(Role role) {
  const Fd marker(memfd_create(marker_of(role).c_str(), MFD_CLOEXEC));
  dup3(marker.get(), role_descriptor, O_CLOEXEC);
}

Role ProcessTable::role_of(pid_t pid) const {
  std::error_code absent;
  const std::string target =
      std::filesystem::read_symlink(root_ / fmt::format("{}/fd/{}", pid, role_descriptor), absent);
  for (const Role role : {Role::keeper, Role::daemon}) {
    if (target.starts_with("/memfd:" + marker_of(role))) return role;
  }
  return Role::none;
}

std::string ProcessTable::read(pid_t pid, const char* file) const {
  return read_file(root_ / std::to_string(pid) / file).value_or("");
}

std::optional<Process> ProcessTable::find(pid_t pid) const {
  const std::string stat = read(pid, "stat");  // "pid (name) state ...", with anything in the name.
  const std::size_t name = stat.find('(') + 1;
  const std::size_t name_end = stat.rfind(')');
  const auto fields = words(std::string_view(stat).substr(name_end + 1));
  if (fields.size() <= sigcatch - state) return std::nullopt;
  const auto value = [&](StatField field) {
    return parse_number<std::uint64_t>(fields[field - state]).value_or(0);
  };

  // A process whose first thread alone has ended shows as a zombie too.
  const char letter = fields.front().front();
  if ((letter == 'Z' || letter == 'X') && value(num_threads) <= 1) return std::nullopt;
  static const std::uint64_t us_per_tick = 1'000'000 / sysconf(_SC_CLK_TCK);
  return Process{.pid = pid,
                 .parent = static_cast<pid_t>(value(ppid)),
                 .group = static_cast<pid_t>(value(pgrp)),
                 .name = stat.substr(name, name_end - name),
                 .state = letter,
                 .resident_bytes = value(rss) * getpagesize(),
                 .ignored_signals = value(sigignore),
                 .caught_signals = value(sigcatch),
                 .cpu_time = {(value(utime) + value(cutime)) * us_per_tick,
                              (value(stime) + value(cstime)) * us_per_tick}};
}

std::vector<Process> ProcessTable::all() const {
  std::vector<Process> found;
  std::error_code gone;  // A process's list of threads can vanish while it is read.
  for (std::filesystem::directory_iterator entry(root_, gone), end; entry != end;
       entry.increment(gone)) {
    const auto pid = parse_number<pid_t>(entry->path().filename().native());
    if (auto process = pid ? find(*pid) : std::nullopt) found.push_back(std::move(*process));
  }
  return found;
}

std::vector<Process> ProcessTable::threads_of(pid_t pid) const {
  return ProcessTable(root_ / std::to_string(pid) / "task").all();
}

std::vector<ThreadActivity> ProcessTable::activity_of(pid_t pid) const {
  const ProcessTable threads(root_ / std::to_string(pid) / "task");
  std::vector<ThreadActivity> found;
  for (const Process& thread : threads.all()) {
    // The time in stat counts whole ticks, and serves only on a kernel without schedstat.
    const std::string times = threads.read(thread.pid, "schedstat");
    const auto exact = parse_number<std::uint64_t>(times.substr(0, times.find(' '))).value_or(0);
    const auto sleeps = value_of("voluntary_ctxt_switches:", threads.read(thread.pid, "status"));
    found.push_back({.id = thread.pid,
                     .state = thread.state,
                     .cpu_time = std::chrono::nanoseconds(
                         exact > 0 ? exact : thread.cpu_time.total_us() * 1000),
                     .sleeps = sleeps.value_or(0),
                     .kernel_function = threads.kernel_function_of(thread.pid)});
  }
  return found;
}

std::uint64_t ProcessTable::bytes_moved(pid_t pid) const {
  const ProcessTable threads(root_ / std::to_string(pid) / "task");
  return value_of("wchar:", read(pid, "io")).value_or(0) +
         value_of("rchar:", threads.read(pid, "io")).value_or(0);
}

std::string ProcessTable::kernel_function_of(pid_t thread) const {
  const std::string function(trim(read(thread, "wchan")));
  return function == "0" ? "" : function;
}

bool ProcessTable::has_pending(pid_t pid, int signal) const {
  constexpr std::string_view key = "\nShdPnd:";
  const std::string status = read(pid, "status");
  const std::size_t line = status.find(key);
  if (line == npos) return false;
  return (std::strtoull(&status[line + key.size()], nullptr, 16) >> (signal - 1)) & 1U;
}

std::vector<Process> ProcessTable::descendants_of(pid_t ancestor,
                                                  const std::set<pid_t>& excluded) const {
  std::map<pid_t, std::vector<Process>> children;
  for (const Process& process : all()) {
    if (!excluded.contains(process.pid)) children[process.parent].push_back(process);
  }

  std::vector<Process> found = std::exchange(children[ancestor], {});
  for (std::size_t next = 0; next < found.size(); ++next)
    std::ranges::move(std::exchange(children[found[next].pid], {}), std::back_inserter(found));
  return found;
}

std::vector<Process> ProcessTable::tree_of(pid_t root) const {
  const auto process = find(root);
  if (!process) return {};
  std::vector<Process> tree = descendants_of(root);
  tree.insert(tree.begin(), *process);
  return tree;
}

std::uint64_t ProcessTable::peak_bytes(pid_t pid) const {
  return value_of("VmHWM:", read(pid, "status")).value_or(0) * kibibyte;
}

std::uint64_t ProcessTable::own_bytes(const Process& process) const {
  const std::string totals = read(process.pid, "smaps_rollup");
  const auto anonymous = value_of("Pss_Anon:", totals);
  if (!anonymous) return find(process.pid).value_or(Process{}).resident_bytes;
  return (*anonymous + value_of("Pss_Shmem:", totals).value_or(0)) * kibibyte;
}

// The text has only the command's name, because reading the arguments of a stuck process can hang
// the reader.
std::string ProcessTable::describe_survivor(const Process& process) const {
  // SIGKILL has ended every thread but the stuck ones, so the first may be a mere zombie.
  std::vector<Process> threads = threads_of(process.pid);
  std::erase_if(threads, [](const Process& thread) { return thread.state == 'Z'; });
  std::ranges::stable_partition(threads, [](const Process& thread) { return thread.state == 'D'; });
  const Process& stuck = threads.empty() ? process : threads.front();

  std::string text = fmt::format("process {} ({}) outlived SIGKILL in state {}", process.pid,
                                 process.name, stuck.state);
  const std::string function = read(stuck.pid, "wchan");  // /proc has every thread, unlisted.
  if (function.size() > 1) text += fmt::format(", waiting in {}", trim(function));
  return text + ". Only the kernel can release it: check that host's file systems and devices";
}

std::optional<std::uint64_t> value_of(std::string_view key, std::string_view lines) {
  for (const std::string_view line : split(lines, '\n')) {
    const auto fields = words(line);
    if (fields.size() > 1 && fields[0] == key) return parse_number<std::uint64_t>(fields[1]);
  }
  return std::nullopt;
}

}  // namespace ramify::cgroup
