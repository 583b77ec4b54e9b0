#include "cgroup/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

namespace ramify::cgroup {
namespace {

bool has_word(std::string_view list, std::string_view word) {
  return std::ranges::count(words(list, ", \n"), word) > 0;
}

// Lines are "ID:CONTROLLERS:PATH", and version 2 has no controllers there.
std::optional<std::string_view> membership(std::string_view lines, std::string_view controller) {
  for (const std::string_view line : words(lines, "\n")) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    if (controller.empty() ? fields[1].empty() : has_word(fields[1], controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

// Lines are "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS". A container may mount
// only a part of the hierarchy, from ROOT down.
std::optional<Cgroup> locate(std::string_view memberships, std::string_view mounts,
                             std::string_view controller) {
  const auto own = membership(memberships, controller);
  std::optional<Cgroup> found;  // A later mount may cover an earlier one.
  for (const std::string_view line : words(mounts, "\n")) {
    const auto fields = words(line);
    if (!own || fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !has_word(fields.back(), controller)) {
      continue;
    }
    const auto below = std::filesystem::path(*own).lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    found.emplace(below == "." ? std::filesystem::path(fields[4]) : fields[4] / below);
  }
  return found;
}

}  // namespace

Status Cgroup::create() const {
  if (mkdir(path_.c_str(), S_IRWXU) == 0) return {};
  return fail("cannot make a cgroup in {}: {}", path_.parent_path().native(), errno_text());
}

void Cgroup::destroy() const {
  if (rmdir(path_.c_str()) == 0 || errno != EBUSY) return;
  for (const Cgroup& cgroup : children()) cgroup.destroy();
  for (const pid_t pid : pids()) parent().write("cgroup.procs", std::to_string(pid));
  rmdir(path_.c_str());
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
  std::vector<Cgroup> found;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(path_, gone)) {
    if (entry.is_directory(gone)) found.emplace_back(entry.path());
  }
  return found;
}

ParentCgroups ParentCgroups::find() {
  return parse(read_file("/proc/self/cgroup").value_or(""),
               read_file("/proc/self/mountinfo").value_or(""));
}

ParentCgroups ParentCgroups::parse(std::string_view memberships, std::string_view mounts) {
  return {.v2 = locate(memberships, mounts, ""),
          .v1_memory = locate(memberships, mounts, "memory")};
}

}  // namespace ramify::cgroup
