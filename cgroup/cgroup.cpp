#include "cgroup/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

namespace ramify::cgroup {
namespace {

bool has_word(std::string_view list, std::string_view word) {
  return std::ranges::count(words(list, ", \n"), word) > 0;
}

// Lines are "ID:CONTROLLERS:PATH", and version 2 has no controllers there.
std::optional<std::string_view> membership(std::string_view lines, bool is_v1) {
  for (const std::string_view line : words(lines, "\n")) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && (is_v1 ? has_word(fields[1], "memory") : fields[1].empty()))
      return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return std::nullopt;
}

// Lines are "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS". A container may mount
// only a part of the hierarchy, from ROOT down.
std::optional<Cgroup> locate(std::string_view memberships, std::string_view mounts, bool is_v1) {
  const auto own = membership(memberships, is_v1);
  std::optional<Cgroup> found;  // A later mount may cover an earlier one.
  for (const std::string_view line : words(mounts, "\n")) {
    const auto fields = words(line);
    if (!own || fields.size() < 10) continue;
    if (fields[fields.size() - 3] != (is_v1 ? "cgroup" : "cgroup2")) continue;
    if (is_v1 && !has_word(fields.back(), "memory")) continue;
    const auto below = std::filesystem::path(*own).lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    found.emplace(below == "." ? std::filesystem::path(fields[4]) : fields[4] / below, is_v1);
  }
  return found;
}

Result<Cgroup> create_beneath(const std::optional<Cgroup>& parent, std::string_view name) {
  if (!parent) return fail("it is not mounted");
  if (!parent->is_v1() && access((parent->path() / "cgroup.procs").c_str(), W_OK) != 0)
    return fail("the cgroup {} is not delegated to this user", parent->path().native());
  if (parent->lists("cgroup.type", "threaded"))
    return fail("the cgroup {} is for threads", parent->path().native());
  return parent->child(name).create().map([&] { return parent->child(name); });
}

}  // namespace

Status Cgroup::create() const {
  if (mkdir(path_.c_str(), S_IRWXU) == 0) return {};
  return fail("cannot make a cgroup in {}: {}", path_.parent_path().native(), errno_text());
}

bool Cgroup::remove() const { return rmdir(path_.c_str()) == 0 || errno != EBUSY; }

void Cgroup::destroy() const {
  if (remove()) return;
  for (const Cgroup& cgroup : children()) cgroup.destroy();
  if (remove()) return;
  const ParentCgroups own = ParentCgroups::find();
  for (const pid_t pid : pids()) (is_v1_ ? own.v1_memory : own.v2).value_or(parent()).attach(pid);
  remove();
}

std::string Cgroup::read(const char* file) const { return read_file(path_ / file).value_or(""); }

std::uint64_t Cgroup::read_number(const char* file) const {
  return parse_number<std::uint64_t>(trim(read(file))).value_or(0);
}

bool Cgroup::lists(const char* file, std::string_view word) const {
  return has_word(read(file), word);
}

bool Cgroup::write(const char* file, std::string_view text) const {
  const Fd fd(open((path_ / file).c_str(), O_WRONLY | O_CLOEXEC));
  return fd && write_all(fd.get(), text) == 0;
}

std::vector<pid_t> Cgroup::pids() const {
  std::vector<pid_t> found;
  const std::string listing = read("cgroup.procs");
  for (const std::string_view word : words(listing)) {
    // A process of another pid namespace shows as 0, which to kill(2) would mean our own group.
    if (const auto pid = parse_number<pid_t>(word); pid > 0) found.push_back(*pid);
  }
  for (const Cgroup& cgroup : children()) std::ranges::copy(cgroup.pids(), back_inserter(found));
  return found;
}

std::vector<Cgroup> Cgroup::children() const {
  // A directory has two links, and one more for each child. That is quicker than its many files.
  if (struct stat directory{}; stat(path_.c_str(), &directory) == 0 && directory.st_nlink == 2)
    return {};
  std::vector<Cgroup> found;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(path_, gone), end; entry != end;
       entry.increment(gone)) {
    if (entry->is_directory(gone)) found.emplace_back(entry->path(), is_v1_);
  }
  return found;
}

std::vector<Process> Cgroup::processes() const {
  std::vector<Process> living;
  for (const pid_t pid : pids()) {
    if (auto process = ProcessTable().find(pid)) living.push_back(std::move(*process));
  }
  return living;
}

void Cgroup::enable_controllers_for_children(bool enable) const {
  if (is_v1_) {
    write("memory.use_hierarchy", "1");  // Before Linux 5.11 it could be off.
    return;
  }
  for (const char* controller : {"memory", "cpuset"})
    write("cgroup.subtree_control", fmt::format("{}{}", enable ? '+' : '-', controller));
}

bool Cgroup::limit_memory(std::uint64_t bytes) const {
  const std::string limit = std::to_string(bytes);
  if (!write(is_v1_ ? "memory.limit_in_bytes" : "memory.max", limit)) return false;
  is_v1_ ? write("memory.memsw.limit_in_bytes", limit) : write("memory.swap.max", "0");
  if (is_v1_) write("memory.swappiness", "0");
  if (is_v1_) write("memory.oom_control", "0");  // An inherited 1 would hang the processes.
  return true;
}

void Cgroup::limit_cpus(const CpuSet& cpus) const {
  if (!is_v1_ && !cpus.empty()) write("cpuset.cpus", cpus.to_string());
}

std::uint64_t Cgroup::peak_memory() const {
  return read_number(is_v1_ ? "memory.max_usage_in_bytes" : "memory.peak");
}

// Returns 0 if this cgroup's own limit has refused no allocation.
std::uint64_t Cgroup::reached_limit() const {
  const std::uint64_t limit = read_number(is_v1_ ? "memory.limit_in_bytes" : "memory.max");
  const bool is_reached = is_v1_ ? read_number("memory.failcnt") > 0 ||
                                       read_number("memory.memsw.failcnt") > 0 ||
                                       peak_memory() >= limit
                                 : value_of("oom", read("memory.events")) > 0U;
  return is_reached ? limit : 0;
}

// The kernel counts a kill in the victim's cgroup, and the refusal in the one that has the limit.
std::optional<OutOfMemory> Cgroup::oom_kill() const {
  if (value_of("oom_kill", read(is_v1_ ? "memory.oom_control" : "memory.events")).value_or(0) == 0)
    return std::nullopt;
  const bool is_of_job = reached_limit() == 0 && parent().name().starts_with(job_prefix);
  const Cgroup full = is_of_job && parent().reached_limit() > 0 ? parent() : *this;
  const std::uint64_t limit = full.reached_limit();
  return OutOfMemory{limit, std::max(full.peak_memory(), limit)};
}

ParentCgroups ParentCgroups::find() {
  return parse(read_file("/proc/self/cgroup").value_or(""),
               read_file("/proc/self/mountinfo").value_or(""));
}

ParentCgroups ParentCgroups::parse(std::string_view memberships, std::string_view mounts) {
  return {.v2 = locate(memberships, mounts, false), .v1_memory = locate(memberships, mounts, true)};
}

// Where version 1 has the memory controller, version 2 cannot have it, so version 1 comes first.
Result<std::optional<Cgroup>> ParentCgroups::create_child(Backend backend,
                                                          std::string_view name) const {
  for (const Backend version : {Backend::v1, Backend::v2}) {
    if (backend != version && backend != Backend::automatic) continue;
    const bool is_v1 = version == Backend::v1;
    const Result<Cgroup> cgroup = create_beneath(is_v1 ? v1_memory : v2, name);
    if (cgroup) return *cgroup;
    if (backend == version)
      return fail("cannot use cgroup v{}: {}", is_v1 ? 1 : 2, cgroup.error().message);
  }
  return std::nullopt;
}

}  // namespace ramify::cgroup
