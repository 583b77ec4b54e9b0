#include "launcher/cache/file_list.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace ramify::cache {
namespace {

std::int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// The order of a directory differs from host to host, and a digest must not.
Result<std::vector<std::string>> sorted_names_in(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error))
    names.push_back(entry->path().filename());
  if (error) return fail("cannot read {}: {}", quote(folder.native()), error.message());
  std::ranges::sort(names);
  return names;
}

Status add_file(const Path& root, const std::string& name, const Inodes& omitted,
                proto::FileList& list) {
  const Path path = name.empty() ? root : root / name;
  struct stat info{};
  if ((name.empty() ? stat : lstat)(path.c_str(), &info) != 0)
    return fail("cannot read {}: {}", quote(path.native()), errno_text());
  if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))
    return name.empty() ? fail("{} is neither a file nor a folder", quote(path.native()))
                        : Status();
  if (!name.empty() && omitted.contains({info.st_dev, info.st_ino})) return {};
  if (std::cmp_equal(list.files_size(), max_files))
    return fail("{} holds over {} files", quote(root.native()), max_files);
  File& file = *list.add_files() = describe(info);
  file.set_path(name);
  std::error_code ignored;
  if (S_ISLNK(info.st_mode)) file.set_link_target(read_symlink(path, ignored));
  return {};
}

}  // namespace

Result<proto::FileList> list_files(const Path& root, const Inodes& omitted) {
  proto::FileList list;
  if (const Status added = add_file(root, "", omitted, list); !added) return fail(added.error());
  for (int i = 0; i < list.files_size(); ++i) {
    const File& folder = list.files(i);
    if (!S_ISDIR(folder.mode())) continue;
    const auto names = sorted_names_in(path_of(root, folder));
    if (!names) return fail(names.error());
    for (const std::string& name : *names) {
      if (const Status added = add_file(root, Path(folder.path()) / name, omitted, list); !added)
        return fail(added.error());
    }
  }
  return list;
}

std::uint64_t total_size(const proto::FileList& list) {
  std::uint64_t size = 0;
  for (const File& file : list.files()) size += file.size();
  return size;
}

Path without_dots(const Path& path) {
  Path result;
  for (const Path& part : path) {
    if (part.empty() || part == ".") continue;
    result /= part;
    if (part != "..") continue;
    std::error_code absent;
    if (const Path real = canonical(result, absent); !absent) result = real;
  }
  return result.empty() ? "." : result;
}

Path path_of(const Path& root, const File& file) {
  return file.path().empty() ? root : root / file.path();
}

File describe(const struct stat& info) {
  File file;
  file.set_mode(info.st_mode & (S_IFMT | ACCESSPERMS));
  if (S_ISREG(info.st_mode)) file.set_size(info.st_size);
  file.set_modified_ns(nanoseconds(info.st_mtim));
  file.set_changed_ns(nanoseconds(info.st_ctim));
  return file;
}

// A hard link changes a file's ctime, so that is left out.
bool is_unchanged(const Path& path, const File& file) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0) return false;
  if (!S_ISREG(file.mode())) return (info.st_mode & S_IFMT) == (file.mode() & S_IFMT);
  const File now = describe(info);
  return now.mode() == file.mode() && now.size() == file.size() &&
         now.modified_ns() == file.modified_ns();
}

void remove_tree(const Path& root) {
  std::error_code error;
  remove_all(root, error);
  if (!error) return;
  for (std::filesystem::recursive_directory_iterator entry(root, error), end; entry != end;
       entry.increment(error)) {
    if (!entry->is_symlink(error) && entry->is_directory(error))
      chmod(entry->path().c_str(), S_IRWXU);
  }
  remove_all(root, error);
}

}  // namespace ramify::cache
