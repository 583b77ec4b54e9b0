#include "launcher/cmd/slurm/pyxis.h"

#include "launcher/container/mounts.h"

namespace ramify::cmd::slurm {
namespace {

// The lists of all its occurrences add up.
Strings items_of_all(const JobOptions& options, JobOption option) {
  Strings items;
  for (const auto& occurrence : options.all(option)) {
    if (occurrence.is_inherited && options.is_explicit(option)) continue;
    for (const std::string_view item : words(occurrence.values.front(), ","))
      items.emplace_back(item);
  }
  return items;
}

}  // namespace

std::optional<proto::Container> read_container(JobOptions& options) {
  if (!options.has("container-image")) {
    for (const JobOption option :
         std::to_array<JobOption>({"container-name", "container-mounts", "container-workdir"})) {
      if (options.is_explicit(option))
        options.refuse(option, "no container outlasts its step. Give --container-image too");
    }
    return std::nullopt;
  }
  proto::Container wanted;
  wanted.set_image(options.text_or("container-image"));
  if (wanted.image().empty()) options.refuse("container-image", "the image's name is empty");
  for (const std::string& text : items_of_all(options, "container-mounts")) {
    options.check("container-mounts", container::parse_mount(text).map([&](auto mount) {
      *wanted.add_mounts() = std::move(mount);
    }));
  }
  for (const std::string& name : items_of_all(options, "container-env"))
    wanted.add_kept_variables(name);
  wanted.set_directory(options.text_or("container-workdir"));
  if (!wanted.directory().empty() && !wanted.directory().starts_with('/'))
    options.refuse("container-workdir", "it must be an absolute path");
  wanted.set_mounts_home(options.overrides("container-mount-home", "no-container-mount-home"));
  wanted.set_remaps_root(options.overrides("container-remap-root", "no-container-remap-root"));
  wanted.set_is_writable(options.overrides("container-writable", "container-readonly"));
  return wanted;
}

}  // namespace ramify::cmd::slurm
