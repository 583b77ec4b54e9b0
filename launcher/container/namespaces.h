#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "base/text.h"

// Has bubblewrap make a container's namespaces. No process stays in them: they last as long as a
// descriptor of theirs is open, or a rank has joined them. All of this blocks.
namespace ramify::container {

inline constexpr const char* default_path =
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

struct Namespaces {
  std::vector<Fd> files;               // In the order in which a process joins them.
  std::vector<std::string> variables;  // PATH, and those that a SIF image's scripts have set.

  std::vector<int> descriptors() const;
};

// `mounts` are bwrap's arguments.
Result<Namespaces> make_namespaces(Words mounts, bool remaps_root, std::string_view search_path);

// Makes a container of the host's own files, and runs a process in it.
Status check_containers_work(std::string_view search_path);

// Adds the likely remedy to bwrap's own words.
std::string explain_bwrap_failure(const std::string& errors);

}  // namespace ramify::container
