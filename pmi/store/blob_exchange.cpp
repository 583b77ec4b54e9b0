#include "pmi/store/blob_exchange.h"

#include <utility>

namespace ramify::pmi::store {
namespace {

constexpr std::size_t min_patch_base = 32;  // After a smaller blob, the next is sent whole.

}  // namespace

void BlobExchange::fence(const FenceKey& key, std::string blob, Done done) {
  History& history = histories_[key.name];
  if (key.hosts.size() > 1 && !blob.empty()) {
    history.own.empty() ? send(key, blob) : send(key, make_patch(history.own, blob));
    if (blob.size() < min_patch_base) blob.clear();
    history.own = std::move(blob);
  }
  collective_.enter(key, [&history, done = std::move(done)](std::vector<Contribution> chunks) {
    done(assemble(history, std::move(chunks)));
  });
}

void BlobExchange::send(const FenceKey& key, std::string_view bytes) {
  for (std::size_t offset = 0; offset < bytes.size(); offset += chunk_capacity) {
    const Bytes chunk(begin_chunk().append(bytes.substr(offset, chunk_capacity)));
    collective_.contribute(key, packer_.pack(chunk));
  }
}

Result<std::vector<Contribution>> BlobExchange::assemble(History& history,
                                                         std::vector<Contribution> chunks) {
  std::vector<Contribution> blobs;
  for (auto chunk = chunks.begin(); chunk != chunks.end();) {
    const HostId origin = chunk->origin;
    Result<std::string> blob;
    for (; chunk != chunks.end() && chunk->origin == origin; ++chunk) {
      const Bytes packed = std::exchange(chunk->chunk, {});
      std::string buffer;
      const auto content = unpack_chunk(packed.view(), buffer);
      if (!content) return fail(content.error());
      *blob += *content;
    }
    Bytes& latest = history.others[origin];
    if (!latest.empty()) blob = apply_patch(latest.view(), *blob);
    if (!blob) return fail(blob.error());
    blob->shrink_to_fit();
    const Bytes whole(std::move(*blob));
    latest = whole.size() < min_patch_base ? Bytes() : whole;
    blobs.push_back({origin, whole});
  }
  return blobs;
}

}  // namespace ramify::pmi::store
