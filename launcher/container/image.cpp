#include "launcher/container/image.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/container/image_format.h"
#include "launcher/container/mounts.h"

namespace ramify::container {
namespace {

std::string read_in_image(const Path& root, const Path& path) {
  std::error_code absent;
  const Path file = in_image(root, path);
  return is_regular_file(file, absent) ? read_file(file, mebibyte).value_or("") : "";
}

// An image of enroot's has its variables in /etc/environment, and its /etc/rc enters its directory.
ImageSettings settings_in_files(const Path& root) {
  ImageSettings settings;
  for (const std::string text = read_in_image(root, "/etc/environment");
       const std::string_view line : words(text, "\n")) {
    const std::size_t sign = line.find('=');
    if (sign == npos || line.find_first_of("# \t") < sign) continue;
    std::string_view value = line.substr(sign + 1);
    if (value.size() > 1 && value.front() == '"' && value.back() == '"')
      value = value.substr(1, value.size() - 2);
    settings.variables.push_back(fmt::format("{}={}", line.substr(0, sign), value));
  }
  for (const std::string text = read_in_image(root, "/etc/rc");
       const std::string_view line : words(text, "\n")) {
    const Strings command = shell_words(line).value_or(Strings());
    if (command.size() > 1 && line.starts_with("cd ")) settings.directory = command[1];
  }
  return settings;
}

// A container starts sooner if the image has a place for each of the usual mounts.
void add_mount_points(const Path& root) {
  for (const char* folder : {"/dev", "/proc", "/sys", "/tmp", "/etc"})
    mkdir(in_image(root, folder).c_str(), ACCESSPERMS);
  for (const char* file : {"/etc/hosts", "/etc/resolv.conf", "/etc/passwd"})
    mknod(in_image(root, file).c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
}

Status extract(const Extractor& extractor, const Path& path, ImageFormat format,
               const Path& folder) {
  const bool is_archive = format.kind == ImageFormat::Kind::archive;
  if (extractor.uses_apptainer())
    return extractor.with_apptainer(path, is_archive, folder / "root");
  return is_archive ? unpack_archive(extractor, path, folder)
                    : extractor.squashfs(path, format.offset, folder / "root");
}

Result<cache::Entry> unpack(const Path& path, ImageFormat format, const std::string& key,
                            const cache::Cache& cache, const Extractor& extractor) {
  constexpr std::uint64_t usual_compression = 3;
  // Checking all of a large image's files would take longer than the rest of a launch.
  constexpr int max_checked_files = 2000;
  std::error_code error;
  auto draft = cache.begin(file_size(path, error) * usual_compression);
  if (!draft) return draft;
  const Path folder = draft->data();
  create_directory(folder, error);
  const Status unpacked = extract(extractor, path, format, folder);
  if (!unpacked) {
    cache::remove_tree(draft->folder());
    return fail("cannot unpack it into {}: {}", quote(cache.directory().native()),
                unpacked.error().message);
  }
  add_mount_points(folder / "root");
  return cache.commit(std::move(*draft), key, path.native() + ", unpacked", max_checked_files);
}

}  // namespace

Result<Image> open_image(const Path& path, const std::string& digest,
                         const cache::Settings& cache_settings, const Extractor& extractor) {
  const auto format = format_of(path);
  if (!format) return fail(format.error());
  // What was made by or for Apptainer has scripts for its settings, which run in the container.
  if (format->kind == ImageFormat::Kind::folder) {
    std::error_code absent;
    const bool has_scripts = exists(in_image(path, "/.singularity.d/env"), absent);
    return Image{path, has_scripts ? ImageSettings() : settings_in_files(path)};
  }

  const auto cache = cache::Cache::open(cache_settings);
  if (!cache) return fail(cache.error());
  if (const Status usable = cache->check_can_execute(); !usable) return fail(usable.error());
  const std::string key = digest + (extractor.uses_apptainer() ? "-sandbox" : "-unpacked");
  std::optional<cache::Entry> entry = cache->find(key);
  if (!entry) {
    auto unpacked = unpack(path, *format, key, *cache, extractor);
    if (!unpacked) return fail(unpacked.error());
    entry = std::move(*unpacked);
  }
  const Path root = entry->data() / "root";
  ImageSettings settings;
  if (format->kind == ImageFormat::Kind::archive) {
    settings = settings_of_unpacked_archive(entry->data());
  } else if (format->offset == 0) {
    settings = settings_in_files(root);
  }
  return Image{root, std::move(settings), std::move(entry)};
}

}  // namespace ramify::container
