#include "launcher/spec/installation.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/os/executable.h"
#include "base/text.h"
#include "launcher/spec/brought_ramify.h"

namespace ramify::spec {
namespace {

bool is_of_first_release(const std::filesystem::path& command) {
  std::error_code absent;
  if (access(command.c_str(), X_OK) != 0 || equivalent(command, "/proc/self/exe", absent) ||
      canonical(command, absent).filename() != "ramify")
    return false;
  return os::version_of(os::open_executable(command)) == first_release;
}

bool is_gone(const std::filesystem::path& directory) {
  return directory.is_absolute() && access(directory.c_str(), F_OK) != 0;
}

// Ramify is brought only where the installed one, if there is any, cannot serve.
bool is_superseded(const std::filesystem::path& command) {
  if (!is_brought()) return is_of_first_release(command);
  std::error_code absent;
  return canonical(command, absent).filename() == "ramify" &&
         !equivalent(command, "/proc/self/exe", absent);
}

std::optional<std::string> successor_of(const std::filesystem::path& directory) {
  if (directory.is_relative()) return std::nullopt;
  if (std::error_code absent;
      directory.filename() == "compat" &&
      (is_gone(directory) || is_empty(directory, absent) || is_superseded(directory / "srun"))) {
    if (const auto installed = compat_directory()) return installed->native();
  }
  if (!is_superseded(directory / "ramify")) return std::nullopt;
  return os::own_executable().parent_path().native();
}

}  // namespace

Result<std::filesystem::path> compat_directory() {
  const auto bin = os::own_executable().parent_path();
  for (const char* place : {"../compat", RAMIFY_COMPAT_FROM_BIN}) {
    std::filesystem::path directory = (bin / place).lexically_normal();
    if (std::error_code absent; exists(directory / "srun", absent)) return directory;
  }
  return fail("there is no {}. Install Ramify whole, with 'cmake --install'",
              (bin / RAMIFY_COMPAT_FROM_BIN).lexically_normal().native());
}

std::string path_export_line(const std::filesystem::path& directory) {
  return fmt::format("export PATH={}:\"$PATH\"", shell_quote(directory.native()));
}

std::string with_installed_commands(std::string_view search_path) {
  std::vector<std::string> directories;
  const auto add_once = [&](const std::string& directory) {
    if (std::ranges::count(directories, directory) == 0) directories.push_back(directory);
  };
  bool may_lack_ramify = is_brought();
  for (const std::string_view directory : split(search_path, ':')) {
    if (const auto successor = successor_of(directory)) add_once(*successor);
    directories.emplace_back(directory);
    may_lack_ramify |= directory.find("ramify") != npos && is_gone(directory);
  }
  if (may_lack_ramify) add_once(os::own_executable().parent_path());
  return join(directories, ":");
}

std::string with_installed_commands(std::string script, std::string_view search_path) {
  const std::size_t second_line = script.find('\n') + 1;
  for (const std::string_view directory : split(search_path, ':')) {
    const std::string line = path_export_line(directory);
    if (script.compare(second_line, line.size(), line) != 0) continue;
    if (const auto successor = successor_of(directory)) {
      return fmt::format("{}{}{}", script.substr(0, second_line), path_export_line(*successor),
                         script.substr(second_line + line.size()));
    }
  }
  return script;
}

}  // namespace ramify::spec
