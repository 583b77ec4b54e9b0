#include "pmi/store/chunk.h"

#include <zstd.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <stdexcept>

namespace ramify::pmi::store {
namespace {

constexpr char plain = 'p';
constexpr char compressed = 'z';
constexpr int level = 1;

// Compression that saves a quarter, as on base 64, costs more time than it saves. On the
// hexadecimal addresses of real MPI libraries it saves half, which pays.
constexpr std::size_t max_compressed_percent = 65;
constexpr std::size_t min_size_to_compress = 2048;
constexpr unsigned skipped_after_failure = 15;

constexpr std::size_t max_patched_size = std::size_t{1} << 31U;  // libpmix's limit for one host.
constexpr std::size_t min_block_size = 4;  // zstd's smallest block: a header and one byte.

using Compressor = std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)>;
using Decompressor = std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)>;

Compressor make_compressor() {
  Compressor context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  return context;
}

Decompressor make_decompressor() { return {ZSTD_createDCtx(), ZSTD_freeDCtx}; }

std::string compress(const Compressor& context, std::string out, std::string_view content) {
  const std::size_t start = out.size();
  out.resize(start + ZSTD_compressBound(content.size()));
  const std::size_t size = ZSTD_compress2(context.get(), &out[start], out.size() - start,
                                          content.data(), content.size());
  if (ZSTD_isError(size)) throw std::runtime_error(ZSTD_getErrorName(size));
  out.resize(start + size);
  out.shrink_to_fit();
  return out;
}

Result<std::string> decompress(const Decompressor& context, std::string_view frame,
                               std::size_t limit) {
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  const std::size_t max_size = frame.size() / min_block_size * ZSTD_BLOCKSIZE_MAX;
  if (size > std::min(limit, max_size)) return fail("a compressed chunk has no valid size");
  std::string out(size, '\0');
  if (ZSTD_decompressDCtx(context.get(), out.data(), size, frame.data(), frame.size()) != size) {
    return fail("a compressed chunk is damaged");
  }
  return out;
}

}  // namespace

std::string begin_chunk() { return {plain}; }
std::string_view content_of(std::string_view plain_chunk) { return plain_chunk.substr(1); }

Bytes ChunkPacker::pack(const Bytes& plain_chunk) {
  if (plain_chunk.size() < min_size_to_compress) return plain_chunk;
  if (chunks_to_skip_ > 0) {
    --chunks_to_skip_;
    return plain_chunk;
  }
  thread_local const Compressor context = make_compressor();
  std::string packed = compress(context, {compressed}, content_of(plain_chunk.view()));
  if (packed.size() * 100 <= plain_chunk.size() * max_compressed_percent)
    return Bytes(std::move(packed));
  chunks_to_skip_ = skipped_after_failure;
  return plain_chunk;
}

Result<std::string_view> unpack_chunk(std::string_view chunk, std::string& buffer) {
  if (chunk.starts_with(plain) && chunk.size() <= 1 + chunk_capacity) return content_of(chunk);
  if (!chunk.starts_with(compressed)) return fail("a chunk has no known encoding");
  thread_local const Decompressor context = make_decompressor();
  return decompress(context, chunk.substr(1), chunk_capacity).map([&](std::string content) {
    return std::string_view(buffer = std::move(content));
  });
}

std::string make_patch(std::string_view before, std::string_view after) {
  const Compressor context = make_compressor();
  const ZSTD_bounds windows = ZSTD_cParam_getBounds(ZSTD_c_windowLog);
  const auto spanning_both = static_cast<int>(std::bit_width(before.size() + after.size()));
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog,
                         std::clamp(spanning_both, windows.lowerBound, windows.upperBound));
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
  ZSTD_CCtx_refPrefix(context.get(), before.data(), before.size());
  return compress(context, {}, after);
}

Result<std::string> apply_patch(std::string_view before, std::string_view patch) {
  const Decompressor context = make_decompressor();
  ZSTD_DCtx_refPrefix(context.get(), before.data(), before.size());
  return decompress(context, patch, max_patched_size);
}

}  // namespace ramify::pmi::store
