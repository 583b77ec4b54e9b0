#include "launcher/container/oci_archive.h"

#include <sys/utsname.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/cache/file_list.h"
#include "launcher/container/mounts.h"

namespace ramify::container {
namespace {

using Json = nlohmann::json;

// Anything but an object or an array gives a value in which nothing is found.
Json read_json(const Path& file) {
  if (std::error_code absent; !is_regular_file(file, absent)) return {};
  return Json::parse(read_file(file, 16 * mebibyte).value_or(""), nullptr, false);
}

Json member(const Json& object, const char* name) {
  return object.contains(name) ? object[name] : Json();
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::string own_architecture() {
  utsname system{};
  uname(&system);
  const std::string machine = system.machine;
  if (machine == "x86_64") return "amd64";
  return machine == "aarch64" ? "arm64" : machine;
}

// The paths are within the archive.
struct Manifest {
  std::string settings;
  Strings layers;
};

std::string blob_of(const Json& descriptor) {
  std::string digest = text_of(member(descriptor, "digest"));
  std::ranges::replace(digest, ':', '/');
  return "blobs/" + digest;
}

// An index lists manifests for several platforms, or further indexes.
Result<Manifest> read_oci_manifest(const Path& archive) {
  constexpr int max_indexes = 4;
  const auto suits = [](const Json& entry) {
    const std::string name = text_of(member(member(entry, "platform"), "architecture"));
    return name.empty() || name == own_architecture();
  };
  Json document = read_json(in_image(archive, "index.json"));
  for (int depth = 0; depth < max_indexes && document.contains("manifests"); ++depth) {
    const Json entries = member(document, "manifests");
    const auto chosen = std::find_if(entries.begin(), entries.end(), suits);
    if (chosen == entries.end()) return fail("it holds no image for {}", own_architecture());
    document = read_json(in_image(archive, blob_of(*chosen)));
  }
  if (!document.contains("layers"))
    return fail("it has no manifest. If it holds plain files, extract it and name the folder");
  Manifest manifest{blob_of(member(document, "config"))};
  for (const Json& layer : document["layers"]) manifest.layers.push_back(blob_of(layer));
  return manifest;
}

Result<Manifest> read_manifest(const Path& archive) {
  const Json dockers = read_json(in_image(archive, "manifest.json"));
  if (!dockers.is_array() || dockers.empty()) return read_oci_manifest(archive);
  if (dockers.size() > 1) return fail("it holds {} images. Save only one", dockers.size());
  Manifest manifest{text_of(member(dockers[0], "Config"))};
  for (const Json& layer : member(dockers[0], "Layers")) manifest.layers.push_back(text_of(layer));
  return manifest;
}

std::vector<Path> entries_in(const Path& folder) {
  std::error_code error;
  return {std::filesystem::directory_iterator(folder, error), {}};
}

// A file .wh.NAME removes NAME from the layers below, and .wh..wh..opq all of its folder.
bool apply_whiteout(const std::string& name, const Path& folder) {
  constexpr std::string_view prefix = ".wh.";
  if (!name.starts_with(prefix)) return false;
  const std::string hidden = name.substr(prefix.size());
  if (hidden == ".wh..opq") {
    std::ranges::for_each(entries_in(folder), cache::remove_tree);
  } else if (!hidden.empty() && hidden != "." && hidden != "..") {
    cache::remove_tree(folder / hidden);
  }
  return true;
}

// Moves a layer's files over those below. It never follows a symbolic link in either.
Status merge_layer(const Path& layer, const Path& folder) {
  std::vector<Path> entries = entries_in(layer);
  std::erase_if(entries, [&](const Path& path) { return apply_whiteout(path.filename(), folder); });
  for (const Path& from : entries) {
    const Path to = folder / from.filename();
    std::error_code error;
    const bool is_folder = is_directory(symlink_status(from, error));
    if (!is_folder || !is_directory(symlink_status(to, error))) cache::remove_tree(to);
    is_folder ? void(create_directory(to, from, error)) : rename(from, to, error);
    if (error) return fail("cannot write {}: {}", quote(to.native()), error.message());
    if (Status merged = is_folder ? merge_layer(from, to) : Status(); !merged) return merged;
  }
  return {};
}

}  // namespace

Status unpack_archive(const Extractor& extractor, const Path& archive, const Path& folder) {
  const Path parts = folder / "parts";
  const Path layer = folder / "layer";
  const auto manifest =
      extractor.tar(archive, parts).and_then([&] { return read_manifest(parts); });
  if (!manifest) return fail(manifest.error());
  std::error_code error;
  create_directory(folder / "root", error);
  for (const std::string& name : manifest->layers) {
    Status stacked = extractor.tar(in_image(parts, name), layer).and_then([&] {
      return merge_layer(layer, folder / "root");
    });
    if (!stacked) return stacked;
    cache::remove_tree(layer);
  }
  if (!copy_file(in_image(parts, manifest->settings), folder / "config.json", error))
    return fail("cannot read its settings: {}", error.message());
  cache::remove_tree(parts);
  return {};
}

ImageSettings settings_of_unpacked_archive(const Path& folder) {
  const Json config = member(read_json(folder / "config.json"), "config");
  ImageSettings settings{.directory = text_of(member(config, "WorkingDir"))};
  for (const Json& entry : member(config, "Env")) {
    if (text_of(entry).find('=') != npos) settings.variables.push_back(text_of(entry));
  }
  return settings;
}

}  // namespace ramify::container
