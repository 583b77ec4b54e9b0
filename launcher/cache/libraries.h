#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/cache/file_list.h"
#include "launcher/spec/messages.pb.h"

namespace ramify::cache {

// The shared libraries that a program loads in this environment, and the plug-ins of the MPI
// libraries among them. Those of the C library are left out, since they belong to their host's
// loader.
std::vector<proto::Copy> libraries_of(const Path& program,
                                      std::span<const std::string> environment);

}  // namespace ramify::cache
