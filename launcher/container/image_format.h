#pragma once

#include <cstdint>
#include <filesystem>

#include "base/error.h"

namespace ramify::container {

struct ImageFormat {
  enum class Kind { folder, squashfs, archive };

  Kind kind;
  std::uint64_t offset = 0;  // Of the squashfs within a SIF file.
};

// Tells by the file's contents, and not by its name. An error gives only the cause.
Result<ImageFormat> format_of(const std::filesystem::path& image);

}  // namespace ramify::container
