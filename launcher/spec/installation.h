#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"

// Where this Ramify's commands are, and how a script that names an earlier one's finds them.
namespace ramify::spec {

// The first release. Its commands, daemons and agents cannot take part in a later one's steps.
inline constexpr std::string_view first_release = "0.1.0";

// Finds the directory of the compatible commands.
Result<std::filesystem::path> compat_directory();
// The line of shell that puts such a directory first on PATH.
std::string path_export_line(const std::filesystem::path& directory);

// A job carries the PATH of its submission, and Ramify may have moved to another prefix since. If
// the commands that it names have been removed, or are of the first release, this adds the
// installed ones. Any other version's can still launch steps, and are left alone. A Ramify that was
// brought to its host always adds its own.
std::string with_installed_commands(std::string_view search_path);
// The same, for the line that sbatch has put into the script of a login shell.
std::string with_installed_commands(std::string script, std::string_view search_path);

}  // namespace ramify::spec
