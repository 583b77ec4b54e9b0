#include "launcher/cache/work_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <ranges>

#include "base/bytes.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

namespace ramify::cache {
namespace {

constexpr std::string_view step_prefix = "step-";

Path parent_of_folders(const Cache& cache) { return cache.directory() / "steps"; }

Fd open_list(const Path& folder, int flags = 0) {
  return Fd(open((folder / "list").c_str(), O_RDWR | O_CLOEXEC | flags, S_IRUSR | S_IWUSR));
}

// A write through a hard link would reach every other use of the cached file.
bool may_be_linked(const File& file) {
  return file.size() >= mebibyte && (!(file.mode() & S_IWUSR) || (file.mode() & S_IXUSR));
}

// Returns whether it has made the file. What another copy or an earlier attempt has left there
// stays, but for a symbolic link, which could lead to the user's own files.
bool place(const Path& cached, const Path& path, const File& file, std::error_code& error) {
  std::error_code absent;
  if (!S_ISLNK(file.mode()) && is_symlink(path, absent) && !remove(path, error)) return false;
  if (exists(symlink_status(path, absent))) return false;
  if (S_ISDIR(file.mode())) {
    create_directory(path, cached, error);
  } else if (S_ISLNK(file.mode())) {
    create_symlink(file.link_target(), path, error);
  } else if (!may_be_linked(file) || link(cached.c_str(), path.c_str()) != 0) {
    copy_file(cached, path, error);
  }
  return !error;
}

}  // namespace

// A new folder gets its name only once it is locked, or it could be taken for a killed step's.
Result<WorkFolder> WorkFolder::make(const Cache& cache, const Owner& owner) {
  tidy_all(cache);
  const Path folder = parent_of_folders(cache) / fmt::format("{}{}-{}-{}", step_prefix, owner.step,
                                                             owner.first_host, owner.host);
  std::error_code ignored;
  const bool is_new = !exists(folder, ignored);
  const Path draft = is_new ? cache.directory() / ("." + random_hex(6)) : folder;
  create_directory(folder.parent_path(), ignored);
  create_directories(draft / "files", ignored);
  Fd list = open_list(draft, O_CREAT);
  if (list && flock(list.get(), LOCK_EX) == 0 && rename(draft.c_str(), folder.c_str()) == 0)
    return WorkFolder(folder, std::move(list));
  const Error error = cache.explain({errno_text()});
  if (is_new) remove_tree(draft);
  return fail(error);
}

std::string WorkFolder::relocate(const std::string& file, const Path& own) {
  const std::string name = own.parent_path().filename();
  const std::string of_step = name.substr(0, name.find('-', step_prefix.size()) + 1);
  constexpr std::string_view files = "/files/";
  const std::size_t at = file.find(files, file.find("/steps/" + of_step));
  return own.empty() || at == npos ? file : (own / file.substr(at + files.size())).native();
}

std::vector<Path> WorkFolder::tidy_all(const Cache& cache) {
  std::vector<Path> kept;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent_of_folders(cache), error), end;
       entry != end; entry.increment(error)) {
    if (!entry->path().filename().native().starts_with(step_prefix)) continue;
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
  std::error_code error;
  const auto add_file = [&](const Path& source, const Path& relative, const File& file) {
    struct stat info{};
    if (!error && place(source, path() / relative, file, error) &&
        lstat((path() / relative).c_str(), &info) == 0)
      (*added.add_files() = describe(info)).set_path(relative);
  };
  File folder;
  folder.set_mode(S_IFDIR);
  Path parent;
  for (const Path& part : name.parent_path()) add_file(path(), parent /= part, folder);
  for (const File& file : cached->files())
    add_file(path_of(entry.data(), file), path_of(name, file), file);
  const int unwritten = write_all(list_.get(), added.SerializeAsString());
  if (error || unwritten != 0) return fail("{}", error ? error.message() : errno_text(unwritten));
  return {};
}

bool WorkFolder::tidy() const {
  proto::FileList added;
  lseek(list_.get(), 0, SEEK_SET);
  std::ignore = deserialize(read_to_end(list_.get()).value_or(""), added);
  std::error_code gone;
  const Path root = canonical(path(), gone);
  for (const File& file : std::views::reverse(added.files())) {
    // A folder is removed only if it is empty. A rank may have put a link in a folder's place.
    const Path placed = (root / file.path()).lexically_normal();
    if (!root.empty() && canonical(placed.parent_path(), gone) == placed.parent_path() &&
        is_unchanged(placed, file))
      std::remove(placed.c_str());
  }
  if (list_) unlink((folder_ / "list").c_str());
  if (rmdir(path().c_str()) != 0 && errno != ENOENT) return true;
  rmdir(folder_.c_str());
  return false;
}

}  // namespace ramify::cache
