#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/collective.h"
#include "pmi/store/chunk.h"
#include "pmi/store/key_index.h"

namespace ramify::pmi::store {

// Larger keys or values crash MPICH.
inline constexpr std::size_t max_key_size = 64;
inline constexpr std::size_t max_value_size = 1024;

// One host's copy of a PMI key-value store. The records stay in the chunks in which they arrived.
//
// A chunk is sent as soon as it is full, but other hosts read it only after the fence. Until then a
// put is visible only on its own host. If several hosts put the same key, the value of the host
// with the highest id wins everywhere.
class Store {
 public:
  Store(Collective& collective, FenceKey fence, HostId self,
        std::size_t chunk_size = chunk_capacity);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // The key and the value must be within the limits above.
  void put(std::string_view key, std::string_view value);
  // The result is valid until the next put or fence.
  std::optional<std::string_view> get(std::string_view key) const;

  // Only one fence may be in progress. Puts made during it belong to the next.
  void fence(std::function<void(Status)> done);
  const FenceKey& fence_key() const { return fence_; }

  std::size_t bytes_held() const;

 private:
  struct Chunk {
    Bytes bytes;
    std::uint32_t live_records = 0;
  };
  struct Record {
    std::string_view key;
    std::string_view value;
    std::size_t size;
  };

  static std::optional<Record> parse_record(std::string_view bytes);
  std::string_view content(std::uint32_t chunk) const;
  Record record_at(Location location) const;
  std::uint32_t add_chunk(Bytes bytes);
  void close_chunk();
  Status commit(std::vector<Contribution> others, std::size_t own_count);
  // Both return whether the chunk was well formed.
  bool for_each_record(std::uint32_t chunk,
                       const std::function<void(std::string_view, Location)>& visit) const;
  bool index_chunk(std::uint32_t chunk);

  Collective& collective_;
  FenceKey fence_;
  HostId self_;
  std::size_t chunk_size_;
  ChunkPacker packer_;

  std::vector<Chunk> chunks_;
  std::vector<std::uint32_t> free_chunks_;
  KeyIndex fenced_;

  std::vector<std::uint32_t> unfenced_chunks_;
  KeyIndex unfenced_;
  std::string open_chunk_;  // The chunk being filled: the last unfenced one.
};

}  // namespace ramify::pmi::store
