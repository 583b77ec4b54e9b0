#include "launcher/cmd/container_options.h"

#include "launcher/container/mounts.h"

namespace ramify::cmd {

Status set_container_image(proto::RankOptions& options, std::string_view image) {
  if (image.empty()) return fail("the image's name is empty");
  options.mutable_container()->set_image(std::string(image));
  options.mutable_container()->set_mounts_directory(true);
  return {};
}

Status add_container_mount(proto::RankOptions& options, std::string_view mount) {
  return container::parse_mount(mount).map([&](proto::Container::Mount parsed) {
    *options.mutable_container()->add_mounts() = std::move(parsed);
  });
}

Status check_container(const proto::RankOptions& options) {
  if (options.has_container() && options.container().image().empty())
    return fail("a mount is for a container. Name its image with --container");
  return {};
}

void declare_container_options(Parser& parser, proto::RankOptions& options) {
  parser.group("Containers");
  parser.option(
      "--container", "IMAGE",
      [&](const std::string& text) { return set_container_image(options, text); },
      "Run in a squashfs, SIF or OCI file, a folder, or a registry's image");
  parser.option(
      "--mount", "SRC[:DST[:ro]]",
      [&](const std::string& text) { return add_container_mount(options, text); },
      "Show a file or a folder of each host in the container");
}

}  // namespace ramify::cmd
