#pragma once

// Sizes in bytes, as users write and read them.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ramify {

inline constexpr std::uint64_t kibibyte = 1024;
inline constexpr std::uint64_t mebibyte = 1024 * kibibyte;

// Reads "100", "512M", "2GB" or "1.5GiB" as bytes. As in Slurm, a bare number counts mebibytes,
// units are powers of 1,024, and the result is rounded up to whole mebibytes.
Result<std::uint64_t> parse_size(std::string_view text);
// Rounds for display: "12.3 MiB", "2 GiB".
std::string format_size(std::uint64_t bytes);
// Gives the exact size in a form that parse_size reads: "1536M", "2G".
std::string format_size_option(std::uint64_t bytes);

}  // namespace ramify
