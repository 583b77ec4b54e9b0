#include "base/os/executable.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <set>
#include <utility>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"

namespace ramify::os {
namespace {

// The directory is opened first, so that the pid cannot pass to another user's process in between.
Fd open_if_own_ramify(pid_t pid) {
  const Fd directory(open(fmt::format("/proc/{}", pid).c_str(), O_PATH | O_CLOEXEC));
  struct stat info{};
  if (!directory || fstat(directory.get(), &info) != 0 || info.st_uid != getuid() ||
      executable_of(pid).filename() != "ramify")
    return {};
  return Fd(openat(directory.get(), "exe", O_PATH | O_CLOEXEC));
}

}  // namespace

std::filesystem::path executable_of(pid_t pid) {
  constexpr std::string_view suffix = " (deleted)";
  // This process's pid means another one if /proc is of another pid namespace.
  const std::string process = pid == getpid() ? "self" : std::to_string(pid);
  std::array<char, PATH_MAX> target;
  const ssize_t size =
      readlink(fmt::format("/proc/{}/exe", process).c_str(), target.data(), target.size());
  std::string_view path(target.data(), std::max<ssize_t>(size, 0));
  if (path.ends_with(suffix)) path.remove_suffix(suffix.size());
  return path;
}

std::filesystem::path own_executable() { return executable_of(getpid()); }

Fd open_executable(const std::filesystem::path& path) {
  return Fd(open(path.c_str(), O_PATH | O_CLOEXEC));
}

std::string path_of(int descriptor, pid_t holder) {
  return fmt::format("/proc/{}/fd/{}", holder, descriptor);
}

std::string version_of(const Fd& executable) {
  const Fd null = open_null();
  const Fd output = make_memory_file();
  const std::array<std::string, 2> command{fmt::format("/proc/self/fd/{}", extra_descriptor),
                                           "--version"};
  const auto pid = spawn({.command = command,
                          .environment = to_envp({}).data(),
                          .standard_streams = {null.get(), output.get(), null.get()},
                          .extra = executable.get(),
                          .attributes = {},
                          .isolation = SpawnRequest::Isolation::none,
                          .parent_death_signal = SIGKILL});
  if (!pid) return "";
  waitpid(*pid, nullptr, 0);
  const std::string text = read_memory_file(output);
  const auto answer = words(text);
  return answer.size() == 2 && answer[0] == "ramify" ? std::string(answer[1]) : "";
}

Fd find_executable(std::string_view version, Words paths) {
  std::set<std::pair<dev_t, ino_t>> asked;
  const auto fits = [&](const Fd& file) {
    struct stat info{};
    return file && fstat(file.get(), &info) == 0 &&
           asked.emplace(info.st_dev, info.st_ino).second && version_of(file) == version;
  };
  for (const std::string& path : paths) {
    if (Fd file = open_executable(path); fits(file)) return file;
  }
  std::error_code gone;
  for (std::filesystem::directory_iterator entry("/proc", gone), end; entry != end;
       entry.increment(gone)) {
    const auto pid = parse_number<pid_t>(entry->path().filename().native());
    if (Fd file = pid ? open_if_own_ramify(*pid) : Fd(); fits(file)) return file;
  }
  return {};
}

Error execute(const std::string& path, const std::vector<std::string>& arguments,
              const char* const* environment) {
  execve(path.c_str(), const_cast<char* const*>(to_envp(arguments).data()),
         const_cast<char* const*>(environment));
  return {errno_text()};
}

}  // namespace ramify::os
