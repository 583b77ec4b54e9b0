#include "launcher/container/container.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/environment.h"
#include "base/file.h"
#include "launcher/container/gpu_driver.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/node_variables.h"

namespace ramify::container {
namespace {

Path plain_path(const Path& path) { return (path / "").lexically_normal().parent_path(); }

bool is_folder(const Path& path) {
  std::error_code absent;
  return path.is_absolute() && is_directory(path, absent);
}

// The host's would hide the image's programs.
bool is_system_folder(const Path& path) {
  constexpr std::array folders{"/",    "/bin",     "/sbin",    "/lib",       "/lib64", "/etc",
                               "/usr", "/usr/bin", "/usr/lib", "/usr/local", "/opt",   "/var"};
  return std::ranges::count(folders, path) > 0;
}

// Gathers the mounts, and chooses where the programs start.
class MountList {
 public:
  MountList(const Request& request, const Image& image) : request_(request), image_(image) {}

  Status add_all();
  std::string choose_directory(const Request::Directory& wanted, std::string& warning);
  void add(const std::vector<Mount>& more) { own_.insert(own_.end(), more.begin(), more.end()); }
  // The user's mounts come last, and so replace ours.
  std::vector<Mount> take() {
    add(users_);
    return std::move(own_);
  }

 private:
  bool is_mounted_by_user(const Path& path) const {
    return std::ranges::any_of(users_,
                               [&](const Mount& mount) { return is_within(path, mount.target); });
  }
  bool has_files_in_image(const Path& folder) const {
    const Path own = in_image(image_.root, folder);
    std::error_code unreadable;
    return is_folder(own) && !is_empty(own, unreadable);
  }
  bool share(const Path& folder);
  Status add_account();

  const Request& request_;
  const Image& image_;
  std::vector<Mount> own_;
  std::vector<Mount> users_;
};

Status MountList::add_all() {
  std::error_code error;
  for (const proto::Container::Mount& mount : request_.options.mounts()) {
    if (access(mount.source().c_str(), F_OK) != 0) {
      return fail("cannot mount {}: {}. Create it on that host, or leave the mount out",
                  quote(mount.source()), errno_text());
    }
    users_.push_back(
        {plain_path(mount.source()), plain_path(mount.target()), mount.is_read_only()});
  }
  for (const char* folder : {"/dev", "/proc", "/sys", "/tmp"}) share(folder);
  share(spec::value_in(request_.environment, "TMPDIR"));
  if (request_.options.mounts_home()) share(spec::value_in(request_.environment, "HOME"));
  for (const char* file : {"/etc/hosts", "/etc/resolv.conf"}) {
    if (exists(Path(file), error)) own_.push_back({file, file, true});
  }
  own_.push_back({request_.step_directory, request_.step_directory});
  add(request_.mounts);
  return add_account();
}

// Mounts a folder of the host at its own path. Returns whether the container has something there.
bool MountList::share(const Path& folder) {
  const Path path = plain_path(folder);
  if (is_mounted_by_user(path)) return true;
  if (!is_folder(folder) || is_system_folder(path)) return false;
  own_.push_back({path, path});
  return true;
}

// Many programs fail if their user has no name, and an image knows neither the host's users nor
// its directory service.
Status MountList::add_account() {
  if (geteuid() == 0 || request_.options.remaps_root()) return {};
  std::error_code absent;
  const Path known = in_image(image_.root, "/etc/passwd");
  const std::string accounts =
      fmt::format("{}:x:{}:{}::{}:/bin/sh\n{}", spec::current_user_name(), geteuid(), getegid(),
                  find_variable(request_.environment, "HOME").value_or("/"),
                  is_regular_file(known, absent) ? read_file(known, mebibyte).value_or("") : "");
  const Path file = request_.step_directory / "passwd";
  if (const Status written = replace_file(file, accounts, S_IRUSR); !written)
    return fail("cannot write {}: {}", quote(file.native()), written.error().message);
  own_.push_back({file, "/etc/passwd", true});
  return {};
}

std::string MountList::choose_directory(const Request::Directory& wanted, std::string& warning) {
  if (!request_.options.directory().empty()) return request_.options.directory();
  if (wanted.is_named) {
    if (!has_files_in_image(wanted.path)) share(wanted.path);
    return wanted.path;
  }
  if (request_.options.mounts_directory() && share(wanted.path)) {
    if (has_files_in_image(wanted.path) && !is_mounted_by_user(wanted.path))
      warning = fmt::format("the working directory hides the image's {}", quote(wanted.path));
    return wanted.path;
  }
  const Path own = plain_path(Path("/") / image_.settings.directory);
  const bool is_there = is_mounted_by_user(own) || is_folder(in_image(image_.root, own));
  std::string chosen = is_there ? own : "/";
  if (request_.options.mounts_directory() && !is_folder(wanted.path)) {
    warning = fmt::format("there is no directory {}, so the ranks start in the image's {}",
                          quote(wanted.path), quote(chosen));
  }
  return chosen;
}

// Apptainer makes a place for a mount only in the image.
void make_places_in(const Path& folder, const std::vector<Mount>& mounts) {
  for (const Mount& mount : mounts) {
    if (!is_within(mount.target, folder)) continue;
    std::error_code reported_later;
    create_directories(is_folder(mount.source) ? mount.target : mount.target.parent_path(),
                       reported_later);
    if (!is_folder(mount.source)) open_output(mount.target, OpenMode::append);
  }
}

// A job's GPUs are not for an image to choose.
Strings variables_of(const Container& container, const Request& request) {
  Strings variables = container.namespaces.variables;
  for (const std::string& entry : container.image.settings.variables)
    set_variables(variables, std::span(&entry, 1));
  std::erase_if(variables, [&](std::string_view entry) {
    const std::string_view name = variable_name(entry);
    const bool is_kept = std::ranges::count(request.options.kept_variables(), name) > 0;
    return (is_kept || spec::is_gpu_list(entry)) && find_variable(request.environment, name);
  });
  return variables;
}

Result<Container> start_from(Image image, const Request& request, const Runtime& runtime) {
  Container container{std::move(image)};
  MountList mounts(request, container.image);
  if (const Status added = mounts.add_all(); !added) return fail(added.error());
  for (const Request::Directory& wanted : request.directories)
    container.directories.push_back(mounts.choose_directory(wanted, container.warning));

  const auto driver =
      pass_gpu_driver(request.step_directory / "driver",
                      spec::value_in(request.environment, "LD_LIBRARY_PATH"), runtime.search_path);
  if (!driver) return fail(driver.error());
  mounts.add(driver->mounts);
  if (!driver->libraries.empty())
    container.added_paths.push_back("LD_LIBRARY_PATH=" + driver->libraries);
  if (!driver->programs.empty()) container.added_paths.push_back("PATH=" + driver->programs);

  std::vector<Mount> all = mounts.take();
  make_places_in(request.step_directory, all);
  auto namespaces = make_namespaces(runtime, container.image.root, std::move(all), request.options);
  if (!namespaces) return fail(namespaces.error());
  container.namespaces = std::move(*namespaces);
  container.variables = variables_of(container, request);
  return container;
}

}  // namespace

Result<Container> start(const Request& request) {
  const auto start_with = [&](const Runtime& runtime) {
    return open_image(request.image, request.image_digest, request.cache, Extractor(runtime))
        .and_then([&](Image&& image) { return start_from(std::move(image), request, runtime); });
  };
  return find_runtime(request.environment).and_then(start_with).map_error([&](const Error& error) {
    return Error{fmt::format("cannot start a container of {}: {}", quote(request.options.image()),
                             error.message)};
  });
}

std::string with_added_path(std::string_view added, std::string_view value) {
  const std::string_view name = variable_name(added);
  return fmt::format("{}={}{}{}", name, value, value.empty() ? "" : ":",
                     added.substr(name.size() + 1));
}

}  // namespace ramify::container
