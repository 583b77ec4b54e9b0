#pragma once

#include <string>
#include <vector>

#include "launcher/container/extract.h"

// Images as 'skopeo copy' and 'docker save' write them: a tar file of layers, with their settings.
namespace ramify::container {

// Stacks the layers in `folder`/root, and keeps the settings beside that. It blocks.
Status unpack_archive(const Extractor& extractor, const std::filesystem::path& archive,
                      const std::filesystem::path& folder);

struct ImageSettings {
  std::vector<std::string> variables;
  std::string directory;  // Empty if the image names none.
};

ImageSettings settings_of_unpacked_archive(const std::filesystem::path& folder);

}  // namespace ramify::container
