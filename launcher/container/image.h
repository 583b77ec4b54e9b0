#pragma once

#include <optional>

#include "launcher/cache/cache.h"
#include "launcher/container/oci_archive.h"

namespace ramify::container {

// An image as a folder on this host.
struct Image {
  std::filesystem::path root;
  ImageSettings settings;
  std::optional<cache::Entry> entry;  // Keeps an unpacked image in the cache.
};

// A folder is used as it is. A file is unpacked into the cache, unless its digest is found there.
// It blocks.
Result<Image> open_image(const std::filesystem::path& path, const std::string& digest,
                         const cache::Settings& cache_settings, const Extractor& extractor);

}  // namespace ramify::container
