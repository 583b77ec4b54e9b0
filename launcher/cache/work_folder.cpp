#include "launcher/cache/work_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <ranges>

#include "base/bytes.h"
#include "base/file.h"
#include "base/random.h"

namespace ramify::cache {
namespace {

// A smaller file is copied, so that a rank may change it without another step seeing that.
constexpr std::uint64_t min_linked_size = mebibyte;

Path parent_of_folders(const Cache& cache) { return cache.directory() / "steps"; }

Fd open_list(const Path& folder, int flags = 0) {
  return Fd(open((folder / "list").c_str(), O_RDWR | O_CLOEXEC | flags, S_IRUSR | S_IWUSR));
}

// Two copies may overlap, as a folder does with a program in it.
std::error_code place(const Path& cached, const Path& path, const File& file) {
  std::error_code error;
  if (S_ISDIR(file.mode())) {
    create_directory(path, cached, error);
  } else if (S_ISLNK(file.mode())) {
    create_symlink(file.link_target(), path, error);
  } else if (file.size() < min_linked_size || link(cached.c_str(), path.c_str()) != 0) {
    copy_file(cached, path, error);
  }
  return error == std::errc::file_exists ? std::error_code() : error;
}

}  // namespace

// The folder gets its name only once it is locked, or it could be taken for a killed step's.
Result<WorkFolder> WorkFolder::make(const Cache& cache) {
  tidy_all(cache);
  const std::string name = random_hex(6);
  const Path draft = cache.directory() / ("." + name);
  const Path folder = parent_of_folders(cache) / name;
  std::error_code ignored;
  create_directory(folder.parent_path(), ignored);
  create_directories(draft / "files", ignored);
  Fd list = open_list(draft, O_CREAT);
  if (list && flock(list.get(), LOCK_EX) == 0 && rename(draft.c_str(), folder.c_str()) == 0)
    return WorkFolder(folder, std::move(list));
  const Error error = cache.explain({errno_text()});
  remove_tree(draft);
  return fail(error);
}

std::vector<Path> WorkFolder::tidy_all(const Cache& cache) {
  std::vector<Path> kept;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent_of_folders(cache), error), end;
       entry != end; entry.increment(error)) {
    const WorkFolder folder(entry->path(), open_list(entry->path()));
    const bool is_in_use = folder.list_ && flock(folder.list_.get(), LOCK_EX | LOCK_NB) != 0;
    if (!is_in_use && folder.tidy()) kept.push_back(folder.path());
  }
  return kept;
}

// Serialized lists that follow each other read as one.
Status WorkFolder::add(const Entry& entry, const Path& name) {
  const auto cached = list_files(entry.data());
  if (!cached) return fail(cached.error());
  proto::FileList added;
  const auto record = [&](const Path& relative) {
    struct stat info{};
    lstat((path() / relative).c_str(), &info);
    (*added.add_files() = describe(info)).set_path(relative);
  };
  std::error_code error;
  Path parent;
  for (const Path& part : name.parent_path()) {
    if (create_directory(path() / (parent /= part), error)) record(parent);
  }
  for (const File& file : cached->files()) {
    if (!error) error = place(path_of(entry.data(), file), path() / path_of(name, file), file);
    if (!error) record(path_of(name, file));
  }
  const int unwritten = write_all(list_.get(), added.SerializeAsString());
  if (error || unwritten != 0) return fail("{}", error ? error.message() : errno_text(unwritten));
  return {};
}

bool WorkFolder::tidy() const {
  proto::FileList added;
  lseek(list_.get(), 0, SEEK_SET);
  std::ignore = deserialize(read_to_end(list_.get()).value_or(""), added);
  for (const File& file : std::views::reverse(added.files())) {
    // A folder is removed only if it is empty.
    if (const Path placed = path() / file.path(); is_unchanged(placed, file))
      std::remove(placed.c_str());
  }
  unlink((folder_ / "list").c_str());
  if (rmdir(path().c_str()) != 0 && errno != ENOENT) return true;
  rmdir(folder_.c_str());
  return false;
}

}  // namespace ramify::cache
