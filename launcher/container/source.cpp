#include "launcher/container/source.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/environment.h"
#include "base/file.h"
#include "base/step_result.h"
#include "launcher/container/image_format.h"
#include "launcher/container/mounts.h"
#include "launcher/container/tool.h"
#include "tree/net/crypto.h"

namespace ramify::container {
namespace {

// Gives nothing for a name that can only be a file's. pyxis writes REGISTRY#IMAGE.
std::optional<std::string> registry_reference(std::string name) {
  constexpr std::array file_endings{".sqsh", ".sqfs", ".squashfs", ".sif", ".tar", ".gz", "/"};
  const auto ends_name = [&](const char* ending) { return name.ends_with(ending); };
  if (name.find("://") == npos) {
    if (name.starts_with('/') || name.starts_with('.') ||
        std::ranges::any_of(file_endings, ends_name))
      return std::nullopt;
    name.insert(0, "docker://");
  }
  std::ranges::replace(name, '#', '/');
  return name;
}

Result<Strings> fetch_command(const std::string& reference, const Path& file,
                              std::string_view search_path) {
  const auto skopeo = find_in_path("skopeo", search_path);
  const auto apptainer = find_in_path("apptainer", search_path);
  if (skopeo && (reference.starts_with("docker://") || !apptainer))
    return Strings{*skopeo, "copy", reference, "oci-archive:" + file.native()};
  if (apptainer) return Strings{*apptainer, "pull", file, reference};
  return fail("there is no such file, and neither skopeo nor apptainer is on PATH to fetch it");
}

Result<cache::Entry> fetch(const std::string& reference, const spec::InvocationContext& caller) {
  const auto cache =
      cache::Settings::parse(spec::value_in(caller.environment, cache::directory_variable),
                             spec::value_in(caller.environment, cache::limit_variable))
          .and_then(cache::Cache::open);
  if (!cache) return fail(cache.error());
  tree::net::Sha256 digest;
  digest.add(reference);
  const std::string key = digest.finish() + "-fetched";
  if (auto known = cache->find(key)) return std::move(*known);

  auto draft = cache->begin(0);
  if (!draft) return draft;
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, the tool's status is lost.
  const auto terminal = isatty(STDERR_FILENO) ? std::optional(STDERR_FILENO) : std::nullopt;
  const auto result = fetch_command(reference, draft->data(), search_path_of(caller.environment))
                          .and_then([&](const Strings& command) {
                            print_error({fmt::format("fetching {} once", quote(reference))});
                            return run_tool(command, caller.environment, {}, terminal);
                          });
  const bool has_run = result && result->wait_status == 0;
  if (has_run && format_of(draft->data())) return cache->commit(std::move(*draft), key, reference);
  cache::remove_tree(draft->folder());
  if (!result) return fail(result.error());
  if (has_run) return fail("there is no such file, and what was fetched is not an image");
  return fail("there is no such file, and fetching it failed: {}", result->errors);
}

bool is_only_this_machine(const spec::Allocation& allocation) {
  const auto are_local = [](const std::vector<spec::Node>& nodes) {
    return std::ranges::all_of(nodes, &spec::Node::is_this_machine);
  };
  return allocation.is_virtual ||
         (are_local(allocation.nodes) && are_local(allocation.spawn_nodes) &&
          are_local(allocation.spares));
}

}  // namespace

Result<HeldImage> locate(proto::Container& options, const spec::InvocationContext& caller) {
  const Path directory = caller.directory;
  for (proto::Container::Mount& mount : *options.mutable_mounts()) {
    mount.set_source(cache::without_dots(directory / mount.source()));
    if (mount.target().empty()) mount.set_target(mount.source());
  }
  const auto explain = [name = options.image()](const Error& error) {
    return fail("cannot use the image {}: {}", quote(name), error.message);
  };
  HeldImage held;
  std::error_code absent;
  const auto reference = registry_reference(options.image());
  if (reference && !exists(directory / options.image(), absent)) {
    auto fetched = fetch(*reference, caller);
    if (!fetched) return explain(fetched.error());
    held = std::move(*fetched);
  }
  options.set_image(held ? held->data() : directory / options.image());
  if (const auto format = format_of(options.image()); !format) return explain(format.error());
  return held;
}

Result<HeldImage> prepare_step(spec::Tasks& tasks, const spec::Allocation& allocation,
                               const spec::InvocationContext& caller) {
  proto::Container& options = *tasks.options.mutable_container();
  auto held = locate(options, caller);
  for (const std::string& entry : tasks.variables)
    options.add_kept_variables(std::string(variable_name(entry)));
  // A copy needs a digest, for which all of a folder must be listed.
  if (std::error_code absent;
      !is_only_this_machine(allocation) || !is_directory(Path(options.image()), absent)) {
    proto::Copy& copy = *tasks.options.add_copies();
    copy.set_use(proto::Copy::IMAGE);
    copy.set_source(options.image());
  }
  return held;
}

}  // namespace ramify::container
