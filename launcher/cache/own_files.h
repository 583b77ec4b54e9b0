#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/cache/file_list.h"

namespace ramify::cache {

// What another host needs of this installation: the executable, the compatible commands, libpmi,
// and whatever the archive has bundled. A copy of these has the same files, and so the same key.
struct OwnFiles {
  struct Member {
    std::string name;         // Relative to the prefix of the copy.
    std::string link_target;  // If it is set, the rest is not.
    Path source;
    std::uint64_t size = 0;
    bool is_executable = false;
    std::string digest;  // SHA-256, as sha256sum prints it.
  };

  // Blocks while it reads them all. An error names the file.
  static Result<OwnFiles> find();

  std::vector<Member> members;
  std::string key;  // In a cache.
};

}  // namespace ramify::cache
