#include "launcher/cache/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

namespace ramify::cache {
namespace {

// A folder whose name begins so is no entry: it is being made, is damaged, or is being removed.
constexpr char hidden = '.';

std::string hidden_name() { return hidden + random_hex(8); }

// NFS gives an exclusive lock only on a file that is open for writing.
Fd open_index(const Path& folder, int flags = 0) {
  return Fd(::open((folder / "index").c_str(), O_RDWR | O_CLOEXEC | flags, S_IRUSR | S_IWUSR));
}

std::optional<proto::CacheIndex> read_index(const Fd& file) {
  proto::CacheIndex index;
  const auto bytes = read_to_end(file.get());
  if (!bytes || !deserialize(*bytes, index) || !index.has_contents()) return std::nullopt;
  return index;
}

Status make_private_directory(const Path& directory) {
  std::error_code ignored;
  create_directories(directory.parent_path(), ignored);
  struct stat info{};
  if ((mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      stat(directory.c_str(), &info) != 0 || access(directory.c_str(), W_OK | X_OK) != 0)
    return fail("{}", errno_text());
  if (info.st_uid != geteuid()) return fail("it belongs to another user");
  if (info.st_mode & (S_IWGRP | S_IWOTH)) return fail("other users can write to it");
  return {};
}

std::vector<Path> candidates(const Settings& settings) {
  if (!settings.directory.empty()) return {settings.directory};
  const Path own = getenv_or("XDG_CACHE_HOME");
  const Path home = getenv_or("HOME");
  std::vector<Path> all{fmt::format("/var/tmp/ramify-{}", geteuid())};
  if (own.is_absolute() || home.is_absolute())
    all.insert(all.begin(), (own.is_absolute() ? own : home / ".cache") / "ramify");
  return all;
}

}  // namespace

Result<Settings> Settings::parse(std::string_view directory, std::string_view limit) {
  Settings settings{.directory = std::string(directory)};
  if (!directory.empty() && !directory.starts_with('/'))
    return fail("{} is {}. Give an absolute path", directory_variable, quote(directory));
  if (limit.empty()) return settings;
  const auto size = parse_size(limit);
  if (!size) return fail("{}: {}", limit_variable, size.error().message);
  settings.limit = *size;
  return settings;
}

Result<Cache> Cache::open(const Settings& settings) {
  std::vector<std::string> refusals;
  for (const Path& directory : candidates(settings)) {
    Cache cache(directory, settings.limit);
    const Status made = make_private_directory(directory).and_then(
        [&] { return make_private_directory(cache.entries()); });
    if (made) return cache;
    refusals.push_back(fmt::format("{} ({})", quote(directory.native()), made.error().message));
  }
  return fail("cannot keep a cache in {}. Name a directory of your own in {}",
              join(refusals, " or "), directory_variable);
}

Status Cache::check_can_execute() const {
  struct statvfs info{};
  if (statvfs(directory_.c_str(), &info) != 0 || !(info.f_flag & ST_NOEXEC)) return {};
  return fail("the cache, {}, is on a file system that is mounted noexec. Name another in {}",
              quote(directory_.native()), directory_variable);
}

Error Cache::explain(const Error& cause) const {
  return {fmt::format(
      "cannot write to the cache, {}: {}. Make room there, as with 'ramify cache clear', or name "
      "another in {}",
      quote(directory_.native()), cause.message, directory_variable)};
}

std::optional<Entry> Cache::find(const std::string& key) const {
  const Path folder = entries() / key;
  Fd lock = open_index(folder);
  if (lock && (flock(lock.get(), LOCK_SH) != 0 || !is_at_path(lock.get(), folder / "index")))
    return std::nullopt;  // It has just been removed.
  const auto index = lock ? read_index(lock) : std::nullopt;
  const auto is_whole = [&](const File& file) {
    return is_unchanged(path_of(folder / "data", file), file);
  };
  if (index && std::ranges::all_of(index->contents().files(), is_whole)) {
    futimens(lock.get(), nullptr);
    return Entry(folder, std::move(lock));
  }
  // An entry that another process has made meanwhile has its index.
  if (lock || access((folder / "index").c_str(), F_OK) != 0)
    rename(folder.c_str(), (entries() / hidden_name()).c_str());
  return std::nullopt;
}

// A draft is locked before it is among the entries, where it could be taken for a dropped one.
Result<Entry> Cache::begin(std::uint64_t size) const {
  shrink_to(limit_ - std::min(limit_, size));
  const Path folder = directory_ / hidden_name();
  const Path draft = entries() / folder.filename();
  Fd lock = mkdir(folder.c_str(), S_IRWXU) == 0 ? open_index(folder, O_CREAT) : Fd();
  if (lock && flock(lock.get(), LOCK_SH) == 0 && rename(folder.c_str(), draft.c_str()) == 0)
    return Entry(draft, std::move(lock));
  const Error error = explain({errno_text()});
  remove_tree(folder);
  return fail(error);
}

Result<Entry> Cache::commit(Entry draft, const std::string& key, std::string_view description,
                            int max_checked) const {
  auto contents = list_files(draft.data());
  if (!contents) return fail(contents.error());
  proto::CacheIndex index;
  index.set_description(std::string(description));
  index.set_size(total_size(*contents));
  while (contents->files_size() > max_checked) contents->mutable_files()->RemoveLast();
  *index.mutable_contents() = std::move(*contents);
  if (const int error = write_all(draft.lock().get(), index.SerializeAsString()))
    return fail(explain({errno_text(error)}));

  const Path folder = entries() / key;
  while (rename(draft.folder().c_str(), folder.c_str()) != 0) {
    if (errno != ENOTEMPTY && errno != EEXIST) return fail(explain({errno_text()}));
    if (auto first = find(key)) {
      remove_tree(draft.folder());
      return std::move(*first);
    }
  }
  shrink_to(limit_);
  return Entry(folder, duplicate(draft.lock().get()));
}

std::vector<Cache::Usage> Cache::list() const {
  std::vector<Usage> all;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(entries(), error), end; entry != end;
       entry.increment(error)) {
    const std::string key = entry->path().filename();
    const Fd file = open_index(entry->path());
    struct stat info{};
    if (key.starts_with(hidden) || fstat(file.get(), &info) != 0) continue;
    const auto index = read_index(file).value_or(proto::CacheIndex());
    const std::chrono::nanoseconds last_use(describe(info).modified_ns());
    all.push_back({key, index.description(), index.size(),
                   std::chrono::system_clock::time_point(last_use),
                   flock(file.get(), LOCK_EX | LOCK_NB) != 0});
  }
  std::ranges::sort(all, {}, &Usage::last_use);
  return all;
}

void Cache::shrink_to(std::uint64_t size) const {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(entries(), error), end; entry != end;
       entry.increment(error)) {
    if (const std::string name = entry->path().filename(); name.starts_with(hidden))
      remove_unless_used(name);
  }
  const std::vector<Usage> all = list();
  std::uint64_t total = 0;
  for (const Usage& usage : all) total += usage.size;
  for (const Usage& usage : all) {
    if ((total > size || size == 0) && remove_unless_used(usage.key)) total -= usage.size;
  }
}

// It is renamed first, so that nobody finds half an entry.
bool Cache::remove_unless_used(const std::string& name) const {
  const Path folder = entries() / name;
  const Fd lock = open_index(folder);
  if (lock &&
      (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || !is_at_path(lock.get(), folder / "index")))
    return false;
  const Path removed = entries() / hidden_name();
  if (rename(folder.c_str(), removed.c_str()) != 0) return false;
  remove_tree(removed);
  return true;
}

}  // namespace ramify::cache
