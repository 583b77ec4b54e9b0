#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "cgroup/affinity/machine.h"

namespace ramify::cgroup::affinity {

// The GPUs that the vendors' runtimes would number for this process, in their order. sysfs shows
// every card, but a runtime skips those whose device files a container or a device cgroup
// withholds. Where a vendor's driver is not loaded, its cards stay as they are.
//
// /proc, /sys and /dev are looked for below `root`.
std::vector<Gpu> usable_gpus(std::span<const Gpu> cards, const std::filesystem::path& root = "/");

}  // namespace ramify::cgroup::affinity
