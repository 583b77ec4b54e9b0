#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "tree/net/crypto.h"

namespace ramify::resources {

// Copies of a key that only the user can read, for a process on another host. They go with it.
class KeyFiles {
 public:
  // It is not known which folders the other host shares, so each that allows it gets a copy.
  static Result<KeyFiles> write(const tree::net::Secret& key,
                                std::span<const std::string> directories);
  // From the first of the files that is here and is the user's own.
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
