#include "launcher/resources/key_files.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

namespace ramify::resources {
namespace {

// Some file systems ignore the mode, and in a shared directory anybody may make a file of that
// name.
bool is_private(const Fd& file) {
  struct stat info{};
  return fstat(file.get(), &info) == 0 && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

Status write_key(const std::string& path, const tree::net::Secret& key) {
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  if (!file) return fail("{}", errno_text());
  int error = is_private(file) ? write_all(file.get(), tree::net::to_bytes(key)) : EPERM;
  // NFS reports a full quota only when the file is closed.
  if (close(file.release()) != 0 && error == 0) error = errno;
  if (error == 0) return {};
  unlink(path.c_str());
  return fail("{}", errno_text(error));
}

}  // namespace

Result<KeyFiles> KeyFiles::write(const tree::net::Secret& key,
                                 std::span<const std::string> directories) {
  KeyFiles files;
  std::vector<std::string> failures;
  for (const std::string& directory : directories) {
    const std::string path = std::filesystem::path(directory) / (".ramify-key-" + random_hex(8));
    if (const Status written = write_key(path, key)) {
      files.paths_.push_back(path);
    } else {
      failures.push_back(fmt::format("{} ({})", directory, written.error().message));
    }
  }
  if (files.paths_.empty())
    return fail("cannot write a private file in {}", fmt::join(failures, " or "));
  return files;
}

Result<tree::net::Secret> KeyFiles::read(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file || !is_private(file)) continue;
    const auto bytes = read_to_end(file.get(), sizeof(tree::net::Secret));
    if (bytes && bytes->size() == sizeof(tree::net::Secret)) return tree::net::to_secret(*bytes);
  }
  return fail("cannot read {}. Launch from a directory that the job's nodes share",
              fmt::join(paths, " or "));
}

void KeyFiles::remove() {
  for (const std::string& path : paths_) unlink(path.c_str());
  paths_.clear();
}

}  // namespace ramify::resources
