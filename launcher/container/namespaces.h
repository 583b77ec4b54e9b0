#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/container/mounts.h"
#include "launcher/container/runtime.h"

// Has a runtime make a container's namespaces. No process stays in them: they last as long as a
// descriptor of theirs is open, or a rank has joined them. All of this blocks.
namespace ramify::container {

struct Namespaces {
  std::vector<Fd> files;  // In the order in which a process joins them.
  Strings variables;      // PATH, and those that a SIF image's scripts have set.

  std::vector<int> descriptors() const;
};

Result<Namespaces> make_namespaces(const Runtime& runtime, const Path& root,
                                   std::vector<Mount> mounts, const proto::Container& options);

// Makes a container of the host's own programs, and runs a process in it. It creates `scratch`.
Status check_containers_work(const Strings& environment, const Path& scratch);

}  // namespace ramify::container
