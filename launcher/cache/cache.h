#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/size.h"
#include "launcher/cache/file_list.h"

// A host's cache of what has been brought to it. Any number of processes share it without a daemon,
// and all of this blocks.
//
// An entry is a folder named by its key, which holds `data` and an `index`. Whoever uses it holds a
// shared flock on the index, and only someone with the exclusive one removes it. It is made under
// another name and then renamed, so it appears whole or not at all.
namespace ramify::cache {

inline constexpr const char* directory_variable = "RAMIFY_CACHE";
inline constexpr const char* limit_variable = "RAMIFY_CACHE_LIMIT";

struct Settings {
  std::string directory;  // If empty, this host's default.
  std::uint64_t limit = 50 * 1024 * mebibyte;

  // From the values of those two variables, either of which may be empty.
  static Result<Settings> parse(std::string_view directory, std::string_view limit);
};

// An entry, which nobody removes while this exists or a copy of its lock does.
class Entry {
 public:
  Entry(Path folder, Fd lock) : folder_(std::move(folder)), lock_(std::move(lock)) {}

  const Path& folder() const { return folder_; }
  Path data() const { return folder_ / "data"; }  // A file or a folder.
  const Fd& lock() const { return lock_; }

 private:
  Path folder_;
  Fd lock_;
};

class Cache {
 public:
  struct Usage {
    std::string key;
    std::string description;
    std::uint64_t size = 0;
    std::chrono::system_clock::time_point last_use;
    bool is_in_use = false;
  };

  // Creates the directory, and refuses one that another user could write.
  static Result<Cache> open(const Settings& settings);

  const Path& directory() const { return directory_; }
  std::uint64_t limit() const { return limit_; }
  // Fails, with the remedy, if its file system is mounted noexec.
  Status check_can_execute() const;
  // Puts an error in writing to the cache into words, with the remedy.
  Error explain(const Error& cause) const;

  // An entry that has been changed since it was made counts as absent, and is set aside.
  std::optional<Entry> find(const std::string& key) const;
  // Makes room for about `size` bytes, and returns a draft, whose data() the caller is to create. A
  // draft that is dropped is removed by the next that makes room.
  Result<Entry> begin(std::uint64_t size) const;
  // Returns the entry with this key, which is another process's if that has been first.
  // find() will check no more than `max_checked` of its files, those nearest the top.
  Result<Entry> commit(Entry draft, const std::string& key, std::string_view description,
                       int max_checked = max_files) const;

  // The one that was used longest ago comes first.
  std::vector<Usage> list() const;
  // Removes drafts and entries that are not in use, oldest first, until no more than `size` is
  // left.
  void shrink_to(std::uint64_t size) const;

 private:
  Cache(Path directory, std::uint64_t limit) : directory_(std::move(directory)), limit_(limit) {}

  Path entries() const { return directory_ / "entries"; }
  bool remove_unless_used(const std::string& name) const;

  Path directory_;
  std::uint64_t limit_;
};

}  // namespace ramify::cache
