#pragma once

#include "launcher/cache/cache.h"

namespace ramify::cache {

// The folder in which a step's ranks find its copies on one host. It lies beside the cache, so that
// a large file can be a hard link. What the ranks write there is theirs, and is never removed.
class WorkFolder {
 public:
  // Hosts may share a cache, and a host may serve several of a step's worlds.
  struct Owner {
    std::string step;              // The same in every attempt.
    std::uint32_t first_host = 0;  // Of the world.
    std::string host;
  };

  // It still holds what the ranks of an earlier attempt have left.
  static Result<WorkFolder> make(const Cache& cache, const Owner& owner);
  // If `file` lies in another folder of the step whose path() is `own`, returns its place in that.
  static std::string relocate(const std::string& file, const Path& own);
  // Tidies the folders of steps that were killed, and returns those that hold files of the ranks'.
  static std::vector<Path> tidy_all(const Cache& cache);

  Path path() const { return folder_ / "files"; }
  // `name` is a relative path.
  Status add(const Entry& entry, const Path& name);
  // Removes what add() has put there, unless it has changed. Returns whether anything is left.
  bool tidy() const;

 private:
  WorkFolder(Path folder, Fd list) : folder_(std::move(folder)), list_(std::move(list)) {}

  Path folder_;
  Fd list_;  // A FileList of what was added, locked while the step runs.
};

}  // namespace ramify::cache
