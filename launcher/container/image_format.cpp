#include "launcher/container/image_format.h"

#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "base/fd.h"

namespace ramify::container {
namespace {

bool has_at(const Fd& file, std::uint64_t offset, std::string_view magic) {
  std::string bytes(magic.size(), '\0');
  return pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) > 0 &&
         bytes == magic;
}

// Reads a little-endian number, which is 0 beyond the end of the file.
std::uint64_t number_at(const Fd& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  if (pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)) < 0) return 0;
  std::uint64_t value = 0;
  for (std::size_t i = size; i-- > 0;) value = value << 8 | static_cast<unsigned char>(bytes[i]);
  return value;
}

// A SIF file's header leads to a table of descriptors, one of which is for the root file system.
Result<ImageFormat> find_sif_root(const Fd& file) {
  constexpr std::uint64_t count_in_header = 88;
  constexpr std::uint64_t table_in_header = 96;
  constexpr std::uint64_t max_descriptors = 4096;
  constexpr std::uint64_t descriptor_size = 585;
  constexpr std::uint64_t offset_in_descriptor = 17;
  constexpr std::uint64_t role_in_descriptor = 205;
  constexpr std::uint64_t partition = 0x4004;
  constexpr std::uint64_t primary_system = 2;
  const std::uint64_t table = number_at(file, table_in_header, 8);
  const std::uint64_t count = std::min(number_at(file, count_in_header, 8), max_descriptors);
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t at = table + i * descriptor_size;
    const std::uint64_t offset = number_at(file, at + offset_in_descriptor, 8);
    if (number_at(file, at, 4) == partition &&
        number_at(file, at + role_in_descriptor, 4) == primary_system &&
        has_at(file, offset, "hsqs"))
      return ImageFormat{ImageFormat::Kind::squashfs, offset};
  }
  return fail("this SIF file holds no plain squashfs. Build it again, without encryption");
}

}  // namespace

Result<ImageFormat> format_of(const std::filesystem::path& image) {
  using Kind = ImageFormat::Kind;
  constexpr std::uint64_t sif_magic_offset = 32;
  constexpr std::uint64_t tar_magic_offset = 257;
  if (std::error_code absent; is_directory(image, absent)) return ImageFormat{Kind::folder};
  const Fd file(open(image.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return fail("{}", errno_text());
  if (has_at(file, 0, "hsqs")) return ImageFormat{Kind::squashfs};
  if (has_at(file, sif_magic_offset, "SIF_MAGIC")) return find_sif_root(file);
  if (has_at(file, tar_magic_offset, "ustar") || has_at(file, 0, "\x1f\x8b"))
    return ImageFormat{Kind::archive};
  return fail("it is not a squashfs or SIF file, an OCI or Docker archive, or a folder");
}

}  // namespace ramify::container
