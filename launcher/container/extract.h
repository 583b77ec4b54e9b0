#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "launcher/container/runtime.h"

namespace ramify::container {

// Extracts files with unsquashfs and tar, and blocks. The tool runs where it can write to nothing
// but the new folder, so no name or link in an image leads it elsewhere. Devices are left out.
class Extractor {
 public:
  using Path = std::filesystem::path;

  explicit Extractor(Runtime runtime) : runtime_(std::move(runtime)) {}

  // Without bubblewrap, Apptainer converts the whole image instead.
  bool uses_apptainer() const { return runtime_.is_apptainer; }

  // These create `folder`, and leave all in it readable.
  Status squashfs(const Path& file, std::uint64_t offset, const Path& folder) const;
  Status tar(const Path& file, const Path& folder) const;
  Status with_apptainer(const Path& file, bool is_archive, const Path& folder) const;

 private:
  Status run(std::vector<std::string> command, std::string_view package, const Path& file,
             const Path& folder, int harmless_status) const;

  Runtime runtime_;
};

}  // namespace ramify::container
