#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/ids.h"
#include "pmi/store/key_index.h"
#include "pmi/store/read_write_lock.h"

namespace ramify::pmi::store {

// The keys and values that one host holds. They stay in the chunks in which they were put or
// received, in an arena that the host's ranks may map. Only copy_value() is for other threads.
class Dictionary {
 public:
  Dictionary(HostId self, std::size_t chunk_size) : self_(self), chunk_size_(chunk_size) {}
  Dictionary(const Dictionary&) = delete;
  Dictionary& operator=(const Dictionary&) = delete;

  // The key and the value must be within the limits in record.h.
  void put(std::string_view key, std::string_view value);
  // The result is valid until the dictionary next changes.
  std::optional<std::string_view> get(std::string_view key) const;
  // Returns the value's size. `out` must have room for any value.
  std::optional<std::size_t> copy_value(std::string_view key, std::span<char> out) const;

  // This host's chunks since the last commit. All but the last are closed, and never change again.
  std::size_t closed_chunks() const { return own_.size() - has_open_chunk_; }
  std::string_view own_chunk(std::size_t index) const { return records_of(own_.at(index)); }
  void close_chunk();

  // Keeps another host's chunk for the next commit. `index` orders that host's chunks.
  Status add_chunk(HostId origin, std::uint32_t index, std::string_view records);
  // Enters those chunks and the first `own_count` of this host's, in the order of their hosts.
  void commit(std::size_t own_count);

  // The descriptor through which ranks map the arena. It is unset if they cannot.
  const Fd& share();
  std::size_t bytes_held() const { return arena_.bytes_allocated(); }

 private:
  struct Chunk {
    Block block;
    std::uint32_t size = 0;  // Of its records.
    std::uint32_t live_records = 0;
  };

  std::string_view records_of(const Chunk& chunk) const;
  void enter_fenced(const Chunk& chunk);
  void publish_unfenced();

  HostId self_;
  std::size_t chunk_size_;
  mutable ReadWriteLock lock_;  // Held for every change, and by the other threads to read.
  Arena arena_;

  KeyIndex fenced_{arena_};
  std::map<std::uint64_t, Chunk> fenced_chunks_;  // By offset.

  KeyIndex unfenced_{arena_};  // Leads into own_.
  std::deque<Chunk> own_;
  bool has_open_chunk_ = false;
  std::map<std::pair<HostId, std::uint32_t>, Chunk> received_;
};

}  // namespace ramify::pmi::store
