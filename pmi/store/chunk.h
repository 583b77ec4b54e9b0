#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

// A chunk is one byte that names its encoding, and then up to 64 KiB of content.

namespace ramify::pmi::store {

inline constexpr std::size_t chunk_capacity = std::size_t{64} * 1024;

// A plain chunk with no content yet; append to it.
std::string begin_chunk();
std::string_view content_of(std::string_view plain_chunk);

// Compresses the chunks for which that pays, and shares the others untouched.
class ChunkPacker {
 public:
  Bytes pack(const Bytes& plain_chunk);

 private:
  unsigned chunks_to_skip_ = 0;
};

// Gives back the plain chunk.
Result<Bytes> unpack_chunk(const Bytes& chunk);

// The same for a large text of which both sides hold an earlier version.
std::string make_patch(std::string_view before, std::string_view after);
Result<std::string> apply_patch(std::string_view before, std::string_view patch);

}  // namespace ramify::pmi::store
