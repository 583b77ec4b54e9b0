#include "launcher/client/first_release.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/executable.h"
#include "launcher/spec/installation.h"

namespace ramify::client {
namespace {

// That release runs itself by its path on every node, as for ranks that have files of their own. A
// file that has been replaced has no path, so it gets a copy where other nodes are likely to see
// it.
std::string path_for_all_nodes(const Fd& executable) {
  std::string held = os::path_of(executable.get(), getpid());
  std::error_code error;
  if (const std::filesystem::path path = std::filesystem::canonical(held, error); !error)
    return path;
  const std::filesystem::path cache = getenv_or("XDG_CACHE_HOME", getenv_or("HOME") + "/.cache");
  const auto copy = cache / "ramify" / spec::first_release / "ramify";
  if (file_size(copy, error) != std::filesystem::file_size(held, error)) {
    create_directories(copy.parent_path(), error);
    const auto write = [&](const std::string& bytes) { return replace_file(copy, bytes, S_IRWXU); };
    if (!read_file(held).and_then(write)) return held;
  }
  return access(copy.c_str(), X_OK) == 0 ? copy.native() : held;
}

}  // namespace

Error rerun_with_first_release() {
  const Fd executable = os::find_executable(spec::first_release, {});
  Error cause{"no process on this host runs that"};
  if (executable) {
    const std::string line = read_file("/proc/self/cmdline").value_or("");
    const auto arguments = split(std::string_view(line).substr(0, line.size() - 1), '\0');
    const auto on_broken_pipe = std::signal(SIGPIPE, SIG_DFL);  // Ranks would inherit it.
    cause =
        os::execute(path_for_all_nodes(executable), {arguments.begin(), arguments.end()}, environ);
    std::signal(SIGPIPE, on_broken_pipe);
  }
  return {fmt::format(
      "the job began before the upgrade, so its steps need Ramify {}, but {}. Start the step from "
      "within the job, or in a new one",
      spec::first_release, cause.message)};
}

}  // namespace ramify::client
