#pragma once

// Reading and writing whole files, and searching PATH. Unless noted, an error gives only the cause,
// as strerror does, and the caller names the file.

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"

namespace ramify {

// Fails if the file holds more than `max_bytes`.
Result<std::string> read_file(const std::filesystem::path& path,
                              std::size_t max_bytes = std::string::npos);

Result<std::string> read_to_end(int fd, std::size_t max_bytes = std::string::npos);
// Reads a memfd from its start.
std::string read_memory_file(const Fd& memory_file);

// Reads a user's text file, with any line endings. An error names the file.
Result<std::vector<std::string>> read_lines(std::string_view path, std::size_t max_bytes);

// Opens with O_APPEND, so that several writers may share the file. Sets errno on failure.
enum class OpenMode { append, truncate };
Fd open_output(const std::filesystem::path& path, OpenMode mode);

// Whether both have one device and inode. It is false if either is closed or absent.
bool is_same_file(int first, int second);
bool is_at_path(int fd, const std::filesystem::path& path);

// Writes a temporary file and renames it, so that readers never see a partial file.
Status replace_file(const std::filesystem::path& path, std::string_view contents, mode_t mode);

// The first executable file `name` in the colon-separated `search_path`, as execvp finds it: an
// empty entry is the working directory, and a name with a slash is not searched for. Files for
// which `skip` is true are ignored.
std::optional<std::filesystem::path> find_in_path(
    std::string_view name, std::string_view search_path,
    const std::function<bool(const std::filesystem::path&)>& skip = nullptr);

}  // namespace ramify
