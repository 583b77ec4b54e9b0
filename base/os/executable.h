#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

// Ramify's executables. An upgrade replaces the file, while processes of earlier versions run on.
namespace ramify::os {

// The path from which a process was started, even if its file has been replaced or removed since.
// Empty on failure. Unlike the arguments, it can be read even of a stuck process.
std::filesystem::path executable_of(pid_t pid);
std::filesystem::path own_executable();

// Keeps a file within reach after it has been replaced. Unset on failure.
Fd open_executable(const std::filesystem::path& path);
// A path that leads to the open file of that process.
std::string path_of(int descriptor, pid_t holder);

// Asks the executable, and blocks until it has answered. Empty if it is not Ramify's.
std::string version_of(const Fd& executable);
// Finds that version of Ramify among these files, or else among this user's running processes.
Fd find_executable(std::string_view version, Words paths);

// Replaces this process's program. It returns only if that fails.
Error execute(const std::string& path, const std::vector<std::string>& arguments,
              const char* const* environment);

}  // namespace ramify::os
