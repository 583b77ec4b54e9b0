#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "launcher/spec/container.pb.h"

// Decides how a container's files are put together from an image and the host's folders.
namespace ramify::container {

using Path = std::filesystem::path;
using Strings = std::vector<std::string>;

// Reads SOURCE[:TARGET[:FLAGS]]. The target stays empty if it is left out.
Result<proto::Container::Mount> parse_mount(std::string_view text);

struct Mount {
  Path source;
  Path target;  // Absolute, and without "." or "..".
  bool is_read_only = false;
};

// Whether `path` is `folder` or lies beneath it.
bool is_within(const Path& path, const Path& folder);
// Where an absolute path of the image at `root` lies on the host. It follows symbolic links as the
// container will, so the result is always beneath `root`.
Path in_image(const Path& root, const Path& path);

// The arguments with which bwrap puts those files together. Of two mounts with one target the
// later counts. The image is never changed, even to give a mount its place.
Strings bwrap_mounts(const Path& root, std::vector<Mount> mounts, bool is_writable);
// The same for Apptainer, which makes those places itself.
Result<Strings> apptainer_mounts(const Path& root, std::vector<Mount> mounts);

}  // namespace ramify::container
