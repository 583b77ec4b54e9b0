// Reads from the GPU drivers' files which cards a process may use, and how they are numbered.

#include <unistd.h>

#include <map>

#include "base/file.h"
#include "base/text.h"
#include "cgroup/affinity/machine.h"

namespace ramify::cgroup::affinity {
namespace {

namespace fs = std::filesystem;

// access() also consults the device cgroup. Opening the file would wake the GPU, which is slow.
bool may_use(const fs::path& device, int mode = R_OK | W_OK) {
  return access(device.c_str(), mode) == 0;
}

bool is_present(const fs::path& path) { return access(path.c_str(), F_OK) == 0 || errno != ENOENT; }

// The entries of a directory that are named `prefix` and a number.
std::map<std::uint32_t, fs::path> numbered_entries(const fs::path& directory,
                                                   std::string_view prefix) {
  std::map<std::uint32_t, fs::path> found;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, absent)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    if (const auto index = parse_number<std::uint32_t>(name.substr(prefix.size())))
      found.emplace(*index, entry.path());
  }
  return found;
}

// The rest of the line that starts with `key`.
std::string driver_field(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return std::string(trim(line.substr(key.size())));
  }
  return "";
}

// Outside a container, CUDA has nvidia-modprobe make the device files when it is first used.
bool may_use_nvidia(const fs::path& root, const fs::path& device, int mode) {
  return may_use(device, mode) ||
         (!is_present(device) && may_use(root / "usr/bin/nvidia-modprobe", X_OK) &&
          (!is_present(root / "dev/nvidiactl") || !is_present(device.parent_path())));
}

bool has_mig_capability(const fs::path& root, const fs::path& instance) {
  const auto text = read_file(instance / "access");
  if (!text) return false;
  const std::string minor = driver_field(*text, "DeviceFileMinor:");
  return minor.empty() || may_use_nvidia(root, root / "dev/nvidia-caps/nvidia-cap" += minor, R_OK);
}

std::optional<Gpu> as_cuda_sees(Gpu card, const fs::path& root) {
  const fs::path driver = root / "proc/driver/nvidia";
  const std::string text = read_file(driver / "gpus" / card.address / "information").value_or("");
  const std::string minor = driver_field(text, "Device Minor:");
  if (minor.empty() || driver_field(text, "GPU Excluded:") == "Yes" ||
      !may_use_nvidia(root, root / ("dev/nvidia" + minor), R_OK | W_OK))
    return std::nullopt;
  // The driver prints question marks until it has first initialised the card.
  if (const std::string uuid = driver_field(text, "GPU UUID:"); uuid.find('?') == npos)
    card.uuid = uuid;

  const auto partitions = numbered_entries(driver / ("capabilities/gpu" + minor) / "mig", "gi");
  for (const auto& [gpu_instance, directory] : partitions) {
    if (!has_mig_capability(root, directory)) continue;
    for (const auto& [compute_instance, inner] : numbered_entries(directory, "ci")) {
      if (!has_mig_capability(root, inner)) continue;
      card.mig_devices.push_back(
          fmt::format("MIG-{}/{}/{}", card.uuid, gpu_instance, compute_instance));
    }
  }
  if (!partitions.empty() && card.mig_devices.empty()) return std::nullopt;
  return card;
}

// ROCm follows the order of KFD's nodes, not that of the bus. Each partition of a card is a node.
std::vector<Gpu> as_rocm_sees(std::span<const Gpu> cards, const fs::path& nodes,
                              const fs::path& root) {
  std::vector<Gpu> gpus;
  for (const auto& [index, node] : numbered_entries(nodes, "")) {
    const std::string text = read_file(node / "properties").value_or("");
    const auto field = [&](std::string_view key) {
      return parse_number<std::uint64_t>(driver_field(text, key)).value_or(0);
    };
    if (field("simd_count ") == 0 ||
        !may_use(root / fmt::format("dev/dri/renderD{}", field("drm_render_minor "))))
      continue;
    // The last three bits are the PCI function, in whose place a partition has its own number.
    const std::uint64_t location = field("location_id ");
    const std::string slot =
        fmt::format("{:04x}:{:02x}:{:02x}.", field("domain "), location >> 8, (location >> 3) & 31);
    const auto starts_with = [&](const std::string& address) {
      return std::ranges::find_if(cards,
                                  [&](const Gpu& any) { return any.address.starts_with(address); });
    };
    auto card = starts_with(slot + std::to_string(location & 7));
    if (card == cards.end()) card = starts_with(slot);
    Gpu& gpu = gpus.emplace_back(card == cards.end() ? Gpu{Vendor::amd} : *card);
    if (field("unique_id ") != 0) gpu.uuid = fmt::format("GPU-{:016x}", field("unique_id "));
  }
  return gpus;
}

bool has_usable_render_node(const Gpu& card, const fs::path& root) {
  const auto nodes =
      numbered_entries(root / "sys/bus/pci/devices" / card.address / "drm", "renderD");
  return nodes.empty() || may_use(root / "dev/dri" / nodes.begin()->second.filename());
}

}  // namespace

std::vector<Gpu> usable_gpus(std::span<const Gpu> cards, const fs::path& root) {
  if (cards.empty()) return {};
  const fs::path kfd_nodes = root / "sys/devices/virtual/kfd/kfd/topology/nodes";
  const bool has_kfd = is_present(kfd_nodes);
  const bool has_nvidia = is_present(root / "proc/driver/nvidia/gpus");

  std::vector<Gpu> gpus = as_rocm_sees(cards, kfd_nodes, root);
  for (const Gpu& card : cards) {
    if (card.vendor == Vendor::amd && has_kfd) continue;
    if (card.vendor == Vendor::nvidia && has_nvidia) {
      if (auto seen = as_cuda_sees(card, root)) gpus.push_back(std::move(*seen));
    } else if (card.vendor != Vendor::intel || has_usable_render_node(card, root)) {
      gpus.push_back(card);
    }
  }
  return gpus;
}

}  // namespace ramify::cgroup::affinity
