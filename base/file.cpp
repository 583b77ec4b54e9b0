#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify {
namespace {

bool has_inode_of(int fd, const struct stat& other) {
  struct stat own{};
  return fstat(fd, &own) == 0 && own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

}  // namespace

bool is_same_file(int first, int second) {
  struct stat other{};
  return fstat(second, &other) == 0 && has_inode_of(first, other);
}

bool is_at_path(int fd, const std::filesystem::path& path) {
  struct stat other{};
  return stat(path.c_str(), &other) == 0 && has_inode_of(fd, other);
}

Result<std::string> read_file(const std::filesystem::path& path, std::size_t max_bytes) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail("{}", errno_text());
  return read_to_end(file.get(), max_bytes);
}

Result<std::string> read_to_end(int fd, std::size_t max_bytes) {
  std::string text;
  for (;;) {
    const ReadResult result = read_some(fd);
    if (result.error) return fail("{}", errno_text(result.error));
    if (result.ended) return text;
    if (result.data.size() > max_bytes - text.size())
      return fail("it is over {}", format_size(max_bytes));
    text += result.data;
  }
}

std::string read_memory_file(const Fd& memory_file) {
  lseek(memory_file.get(), 0, SEEK_SET);
  return read_to_end(memory_file.get()).value_or("");
}

Result<std::vector<std::string>> read_lines(std::string_view path, std::size_t max_bytes) {
  const auto text = read_file(path, max_bytes);
  const auto lines = text.and_then([](const std::string& whole) { return split_lines(whole); });
  if (!lines) return fail("cannot read {}: {}", quote(path), lines.error().message);
  return std::vector<std::string>(lines->begin(), lines->end());
}

Fd open_output(const std::filesystem::path& path, OpenMode mode) {
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
  return Fd(open(path.c_str(), mode == OpenMode::append ? flags : flags | O_TRUNC, 0666));
}

Status replace_file(const std::filesystem::path& path, std::string_view contents, mode_t mode) {
  std::string temp_path = path.parent_path() / ".ramify-XXXXXX";
  Fd file(mkostemp(temp_path.data(), O_CLOEXEC));
  if (!file) return fail("{}", errno_text());
  fchmod(file.get(), mode);
  int error = write_all(file.get(), contents);
  // NFS reports a full disk only when a descriptor is closed.
  if (error == 0 && (close(file.release()) != 0 || rename(temp_path.c_str(), path.c_str()) != 0))
    error = errno;
  if (error == 0) return {};
  unlink(temp_path.c_str());
  return fail("{}", errno_text(error));
}

std::optional<std::filesystem::path> find_in_path(
    std::string_view name, std::string_view search_path,
    const std::function<bool(const std::filesystem::path&)>& skip) {
  for (const std::string_view directory : split(name.find('/') == npos ? search_path : "", ':')) {
    std::filesystem::path file = std::filesystem::path(directory) / name;
    std::error_code ignored;
    if (access(file.c_str(), X_OK) == 0 && !is_directory(file, ignored) && !(skip && skip(file)))
      return file;
  }
  return std::nullopt;
}

}  // namespace ramify
