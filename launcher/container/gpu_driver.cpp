#include "launcher/container/gpu_driver.h"

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"

namespace ramify::container {
namespace {

std::optional<Path> find_driver_folder(std::string_view library_path) {
  std::vector<std::string_view> folders{
      "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib",
      "/usr/lib/wsl/lib",          "/usr/local/nvidia/lib64"};
  std::ranges::copy(words(library_path, ":"), std::back_inserter(folders));
  for (Path folder : folders) {
    if (std::error_code absent; exists(folder / "libcuda.so.1", absent)) return folder;
  }
  return std::nullopt;
}

bool is_driver_library(std::string_view name) {
  constexpr std::array prefixes{"libcuda.so",    "libcudadebugger.so", "libnvidia-",
                                "libnvcuvid.so", "libnvoptix.so",      "libdxcore.so"};
  return std::ranges::any_of(prefixes, [&](const char* start) { return name.starts_with(start); });
}

}  // namespace

// Each mount takes time, so the libraries are links into one mount of their folder.
Result<GpuDriver> pass_gpu_driver(const Path& folder, std::string_view library_path,
                                  std::string_view search_path) {
  const std::optional<Path> installed = find_driver_folder(library_path);
  if (!installed) return GpuDriver();
  GpuDriver driver{.libraries = folder / "lib"};
  std::error_code error;
  create_directories(Path(driver.libraries), error);
  for (std::filesystem::directory_iterator entry(*installed, error), end; entry != end && !error;) {
    const Path name = entry->path().filename();
    std::error_code dangles;
    const Path file = is_driver_library(name.native()) ? canonical(*entry, dangles) : Path();
    entry.increment(error);
    if (file.empty()) continue;
    auto mount = std::ranges::find(driver.mounts, file.parent_path(), &Mount::source);
    if (mount == driver.mounts.end()) {
      const Path target = folder / std::to_string(driver.mounts.size());
      mount = driver.mounts.insert(mount, {file.parent_path(), target, true});
    }
    create_symlink(mount->target / file.filename(), driver.libraries / name, error);
  }
  if (error) return fail("cannot pass in the GPUs' driver: {}", error.message());
  if (const auto program = find_in_path("nvidia-smi", search_path)) {
    driver.programs = folder / "bin";
    driver.mounts.push_back({*program, folder / "bin/nvidia-smi", true});
  }
  return driver;
}

}  // namespace ramify::container
