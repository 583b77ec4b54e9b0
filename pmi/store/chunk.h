#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

// Chunks, the unit in which fence data travels, and their compression. A chunk is one byte that
// names its encoding, followed by up to 64 KiB of content.

namespace ramify::pmi::store {

inline constexpr std::size_t chunk_capacity = std::size_t{64} * 1024;

// Returns an empty, uncompressed chunk, to which the caller appends.
std::string begin_chunk();
std::string_view content_of(std::string_view plain_chunk);

// Compresses a chunk if that saves enough, and otherwise returns it without a copy.
class ChunkPacker {
 public:
  Bytes pack(const Bytes& plain_chunk);

 private:
  unsigned chunks_to_skip_ = 0;
};

// The content of a packed chunk. It lies in `buffer` if the chunk was compressed.
Result<std::string_view> unpack_chunk(std::string_view chunk, std::string& buffer);

// Delta compression, for a large text of which both sides hold an earlier version.
std::string make_patch(std::string_view before, std::string_view after);
Result<std::string> apply_patch(std::string_view before, std::string_view patch);

}  // namespace ramify::pmi::store
