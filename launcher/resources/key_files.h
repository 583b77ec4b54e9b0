#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "tree/net/crypto.h"

namespace ramify::resources {

// Files that hold a key for a process on another host. Only the user can read them, and the
// destructor removes them.
class KeyFiles {
 public:
  // It is not known which directories the other host shares, so each that allows it gets a copy.
  static Result<KeyFiles> write(const tree::net::Secret& key,
                                std::span<const std::string> directories);
  // Reads the first of the files that is here and is the user's own.
  static Result<tree::net::Secret> read(std::span<const std::string> paths);

  KeyFiles(KeyFiles&&) = default;
  ~KeyFiles() { remove(); }

  const std::vector<std::string>& paths() const { return paths_; }
  void remove();

 private:
  KeyFiles() = default;

  std::vector<std::string> paths_;
};

}  // namespace ramify::resources
