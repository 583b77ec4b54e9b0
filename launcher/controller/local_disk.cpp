#include "launcher/controller/local_disk.h"

#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/file.h"
#include "base/text.h"
#include "launcher/client/state_directory.h"

namespace ramify::controller {
namespace {

constexpr std::uint32_t fuse_magic = 0x65735546;

constexpr auto network_magics = std::to_array<std::pair<std::uint32_t, std::string_view>>({
    {0x00006969, "NFS"},
    {0x0000517b, "SMB"},
    {0xff534d42, "CIFS"},
    {0xfe534d42, "CIFS"},
    {0x0bd00bd0, "Lustre"},
    {0x47504653, "GPFS"},
    {0x19830326, "BeeGFS"},
    {0xaad7aaea, "PanFS"},
    {0x00c36400, "CephFS"},
    {0x5346414f, "AFS"},
    {0x6b414653, "AFS"},
});

// FUSE also serves local disks, such as the root of a container, so only these are refused.
constexpr auto network_fuse_types = std::to_array<std::string_view>(
    {"ceph-fuse", "daos", "gcsfuse", "glusterfs", "juicefs", "nfs", "rclone", "s3fs", "sshfs"});

// A line of mountinfo has the device as its third field, and the type after a field "-".
std::string mount_type_of(const std::filesystem::path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return "";
  const std::string device = fmt::format("{}:{}", major(info.st_dev), minor(info.st_dev));
  const std::string mounts = read_file("/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    const auto fields = words(line);
    const auto separator = std::ranges::find(fields, "-");
    if (fields.size() > 2 && fields[2] == device && fields.end() - separator > 1)
      return std::string(separator[1]);
  }
  return "";
}

}  // namespace

std::string_view network_file_system(std::uint32_t magic, std::string_view type) {
  for (const auto& [known, name] : network_magics) {
    if (magic == known) return name;
  }
  for (const std::string_view name : network_fuse_types) {
    if (magic == fuse_magic && type == fmt::format("fuse.{}", name)) return name;
  }
  return "";
}

Status check_local_disk(const std::filesystem::path& directory) {
  const std::filesystem::path existing = client::nearest_existing(directory);
  struct statfs info{};
  if (statfs(existing.c_str(), &info) != 0) return {};
  const auto magic = static_cast<std::uint32_t>(info.f_type);
  const std::string_view name =
      network_file_system(magic, magic == fuse_magic ? mount_type_of(existing) : "");
  if (name.empty()) return {};
  return fail(
      "the state directory {} is on {}, where SQLite's write-ahead log is not safe, and where "
      "another host could start a second controller. Choose one on a local disk with --state or "
      "RAMIFY_CLUSTER; the nodes need not see it. To keep a queue, run 'ramify down' and move the "
      "directory",
      directory.native(), name);
}

}  // namespace ramify::controller
