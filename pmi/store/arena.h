#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "pmi/store/shared_memory.h"
#include "pmi/store/table.h"

namespace ramify::pmi::store {

struct Block {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// The memory of one dictionary: a StoreHeader, and blocks for its chunks and tables. It is mapped
// at first use. Blocks keep their offsets, but an allocation may move the whole mapping.
class Arena {
 public:
  Block allocate(std::uint64_t size);
  void free(Block block);
  // Frees all but the first `size` bytes.
  void shrink(Block& block, std::uint64_t size);
  std::uint64_t bytes_allocated() const { return allocated_; }

  char* at(std::uint64_t offset) { return mapped().data() + offset; }
  StoreHeader& header() { return *reinterpret_cast<StoreHeader*>(at(0)); }
  StoreMemory memory() const;
  const Fd& share() { return mapped().share(end_); }

 private:
  SharedMemory& mapped();
  Block extend(std::uint64_t size);
  void add_gap(Block gap);
  void remove_gap(Block gap);

  std::optional<SharedMemory> memory_;
  std::uint64_t end_ = sizeof(StoreHeader);  // Of the last block.
  std::uint64_t populated_ = 0;
  std::uint64_t allocated_ = 0;
  std::map<std::uint64_t, std::uint64_t> gaps_;  // Their sizes by offset. No two are adjacent.
  std::set<std::pair<std::uint64_t, std::uint64_t>> gaps_by_size_;
};

}  // namespace ramify::pmi::store
