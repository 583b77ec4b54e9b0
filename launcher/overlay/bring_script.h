#pragma once

#include <string>
#include <string_view>

#include "launcher/cache/own_files.h"

namespace ramify::overlay {

// What is said to a POSIX shell on a host that lacks Ramify, and what its answers mean. It does no
// I/O.
//
// A shell reads ahead, and must never take a file for commands. So each script is one compound
// command, and nothing follows it until the shell has answered. An answer is a line that has the
// mark, a word and perhaps details.
struct BringScript {
  // The host needs the files. Every other answer but the next two is a failure.
  static constexpr std::string_view absent = "absent";
  static constexpr std::string_view next_file = "next-file";  // The next member that is no link.
  static constexpr std::string_view starting = "starting";    // The streams are now the role's.

  std::string mark;       // Random digits, which no login script prints.
  std::string installed;  // The path of the launcher's executable.
  std::string role;
  std::string system;  // As "uname -sm" prints it here.
  std::string cache;   // If empty, the host's default.
  std::string cache_limit;
  cache::OwnFiles files;

  // Starts the role from an installed Ramify of this version, or else from the cache.
  std::string search() const;
  // Follows the answer `absent`. It receives the files, checks them, and starts the role.
  std::string receive() const;
  // Puts a failure into words, with the remedy.
  std::string explain(std::string_view word, std::string_view details) const;
};

}  // namespace ramify::overlay
