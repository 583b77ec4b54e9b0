#pragma once

#include <vector>

#include "launcher/container/mounts.h"

namespace ramify::container {

// NVIDIA's libraries must match the host's kernel module, so an image cannot bring its own. Those
// of AMD and Intel need only /dev.
struct GpuDriver {
  std::vector<Mount> mounts;  // None if the host has no driver.
  std::string libraries;      // A folder for LD_LIBRARY_PATH.
  std::string programs;       // A folder for PATH.
};

// Looks in the system's folders, and then in `library_path`. It creates `folder`, which the
// container must see at the same path.
Result<GpuDriver> pass_gpu_driver(const Path& folder, std::string_view library_path,
                                  std::string_view search_path);

}  // namespace ramify::container
