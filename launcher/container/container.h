#pragma once

#include <string>
#include <vector>

#include "launcher/container/image.h"
#include "launcher/container/mounts.h"
#include "launcher/container/namespaces.h"

namespace ramify::container {

inline constexpr const char* advice_if_absent = "It must be in the container's image, or mounted";

// What one host's container is to be made of.
struct Request {
  // Where a program would start without a container.
  struct Directory {
    std::string path;
    bool is_named = false;  // The user has chosen it. Otherwise it is merely the caller's.
  };

  proto::Container options;
  Path image;                // On this host.
  std::string image_digest;  // Of a file.
  cache::Settings cache;
  Strings environment;  // The caller's.
  Path step_directory;  // It is mounted, and holds the files that are made for the container.
  std::vector<Mount> mounts;
  std::vector<Directory> directories;
};

// A container that processes can join. Its image stays in the cache while this exists.
struct Container {
  Image image;
  Namespaces namespaces;
  Strings variables;    // The image's, which replace the caller's.
  Strings added_paths;  // Such as PATH=FOLDER, for a folder that goes at the end of that list.
  Strings directories;  // One for each of the request's.
  std::string warning;
};

// It blocks. An error names the image.
Result<Container> start(const Request& request);

// The entry that results if one of `added_paths` is applied to a list that has this value.
std::string with_added_path(std::string_view added, std::string_view value);

}  // namespace ramify::container
