#include "launcher/container/mounts.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>

#include "base/text.h"

namespace ramify::container {
namespace {

Path beneath(const Path& root, const Path& path) {
  return path.has_relative_path() ? root / path.relative_path() : root;
}

// Returns the path within the image, with no symbolic link left in it.
Path follow_links(const Path& root, const Path& path) {
  constexpr int max_links = 40;
  Path reached = "/";
  std::deque<Path> rest(path.begin(), path.end());
  for (int links = 0; !rest.empty();) {
    const Path name = std::move(rest.front());
    rest.pop_front();
    if (name.empty() || name == ".") continue;
    const Path next = name == ".." ? reached.parent_path() : reached / name;
    std::error_code is_no_link;
    const Path link = next == "/" ? Path() : read_symlink(beneath(root, next), is_no_link);
    if (link.empty()) {
      reached = next;
    } else if (++links <= max_links) {
      rest.insert(rest.begin(), link.begin(), link.end());
    }
  }
  return reached;
}

// Lays out the image so that every mount has a place. A folder that lacks one becomes a folder in
// memory, into which each of its entries is mounted. Unlike overlayfs, this works on any kernel.
class ImageLayout {
 public:
  explicit ImageLayout(Path root) : root_(std::move(root)) {}

  void make_place_for(const Mount& mount) {
    std::error_code absent;
    targets_.insert(mount.target);
    const auto found = symlink_status(beneath(root_, mount.target), absent);
    if (is_directory(mount.source, absent) ? is_directory(found) : is_regular_file(found)) return;
    for (Path folder = mount.target; folder != "/";) rebuilt_.insert(folder = folder.parent_path());
  }

  void add_arguments(const Path& path, Strings& arguments) const {
    const Path source = beneath(root_, path);
    std::error_code error;
    if (targets_.contains(path)) return;
    if (path != "/" && is_symlink(source, error)) {
      arguments.insert(arguments.end(), {"--symlink", read_symlink(source, error), path});
    } else if (!rebuilt_.contains(path)) {
      arguments.insert(arguments.end(), {"--ro-bind", source, path});
    } else {
      for (std::filesystem::directory_iterator entry(source, error), end; entry != end;
           entry.increment(error))
        add_arguments(path / entry->path().filename(), arguments);
    }
  }

 private:
  Path root_;
  std::set<Path> targets_;
  std::set<Path> rebuilt_;
};

const Mount* enclosing_mount(const std::map<Path, Mount>& mounts, Path path) {
  while (path != "/") {
    path = path.parent_path();
    if (const auto found = mounts.find(path); found != mounts.end()) return &found->second;
  }
  return nullptr;
}

// A folder comes before those within it.
std::map<Path, Mount> by_target(const Path& root, std::vector<Mount> mounts) {
  std::map<Path, Mount> given;
  for (const Mount& mount : mounts) given[mount.target] = mount;
  std::map<Path, Mount> resolved;
  for (Mount& mount : mounts) {
    if (!enclosing_mount(given, mount.target)) mount.target = follow_links(root, mount.target);
    resolved[mount.target] = mount;
  }
  return resolved;
}

bool is_shown_already(const std::map<Path, Mount>& mounts, const Mount& mount) {
  const Mount* outer = enclosing_mount(mounts, mount.target);
  return outer && outer->source == outer->target && mount.source == mount.target &&
         outer->is_read_only == mount.is_read_only;
}

}  // namespace

Result<proto::Container::Mount> parse_mount(std::string_view text) {
  // The last five are enroot's, and ask for what every mount has here.
  constexpr auto flags = std::to_array<std::string_view>(
      {"ro", "rw", "bind", "rbind", "private", "rprivate", "x-create=auto"});
  std::vector<std::string_view> parts = split(text, ':');
  if (parts.empty() || parts.front().empty() || parts.size() > 3)
    return fail("{} is not SOURCE, SOURCE:TARGET or SOURCE:TARGET:ro", quote(text));
  parts.resize(3);
  if (!parts[1].empty() && (!parts[1].starts_with('/') || Path(parts[1]).lexically_normal() == "/"))
    return fail("the target in {} must be an absolute path other than /", quote(text));
  proto::Container::Mount mount;
  mount.set_source(std::string(parts[0]));
  mount.set_target(std::string(parts[1]));
  for (const std::string_view flag : words(parts[2], "+")) {
    if (std::ranges::count(flags, flag) == 0)
      return fail("{} is no flag of a mount. Use ro or rw", quote(flag));
    if (flag == "ro") mount.set_is_read_only(true);
  }
  return mount;
}

bool is_within(const Path& path, const Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

Path in_image(const Path& root, const Path& path) {
  return beneath(root, follow_links(root, path));
}

Strings bwrap_mounts(const Path& root, std::vector<Mount> mounts, bool is_writable) {
  const std::map<Path, Mount> sorted = by_target(root, std::move(mounts));
  Strings arguments;
  if (is_writable) {
    arguments = {"--overlay-src", root, "--tmp-overlay", "/"};
  } else {
    ImageLayout layout(root);
    for (const auto& [target, mount] : sorted) {
      if (!enclosing_mount(sorted, target)) layout.make_place_for(mount);
    }
    layout.add_arguments("/", arguments);
  }
  for (const auto& [target, mount] : sorted) {
    if (is_shown_already(sorted, mount)) continue;
    arguments.insert(arguments.end(),
                     {mount.is_read_only ? "--ro-bind" : "--dev-bind", mount.source, target});
  }
  if (!is_writable) arguments.insert(arguments.end(), {"--remount-ro", "/"});
  return arguments;
}

Result<Strings> apptainer_mounts(const Path& root, std::vector<Mount> mounts) {
  const std::map<Path, Mount> sorted = by_target(root, std::move(mounts));
  Strings arguments;
  for (const auto& [target, mount] : sorted) {
    if (target == "/proc" || target == "/sys" || is_shown_already(sorted, mount)) continue;
    if ((mount.source / target.relative_path()).native().find_first_of(":,\\") != npos)
      return fail(
          "Apptainer cannot mount {}, because of a colon, a comma or a backslash. Rename it",
          quote(mount.source.native()));
    arguments.insert(arguments.end(),
                     {"--bind", fmt::format("{}:{}{}", mount.source.native(), target.native(),
                                            mount.is_read_only ? ":ro" : "")});
  }
  return arguments;
}

}  // namespace ramify::container
