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

// Larger ones crash MPICH.
inline constexpr std::size_t max_key_size = 64;
inline constexpr std::size_t max_value_size = 1024;

// One host's copy of a dictionary, held in the chunks in which it travelled.
//
// A chunk leaves as soon as it is full, but other hosts read it only after the fence. Until then a
// put is seen on its own host alone. If hosts put the same key, the last host's value wins on all.
class Store {
 public:
  Store(Collective& collective, FenceKey fence, HostId self,
        std::size_t chunk_size = chunk_capacity);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // Requires a key and a value within the limits.
  void put(std::string_view key, std::string_view value);
  // Valid until the next put or fence.
  std::optional<std::string_view> get(std::string_view key) const;

  // One fence at a time. Puts made meanwhile go with the next.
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
  std::string open_chunk_;  // If not empty, the last of the unfenced chunks.
};

}  // namespace ramify::pmi::store
