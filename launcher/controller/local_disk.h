#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/error.h"

// Tells a local disk from a network file system, on which a queue is not safe.
namespace ramify::controller {

// A name such as "NFS", or "" for a local file system. `magic` is statfs's f_type, and `type` is
// what /proc/self/mountinfo says, which matters only for FUSE.
std::string_view network_file_system(std::uint32_t magic, std::string_view type);

// The directory need not exist yet.
Status check_local_disk(const std::filesystem::path& directory);

}  // namespace ramify::controller
