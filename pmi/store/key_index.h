#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "pmi/store/arena.h"

namespace ramify::pmi::store {

// Keeps a StoreTable, which leads from a key to its record in the same arena.
class KeyIndex {
 public:
  explicit KeyIndex(Arena& arena) : arena_(arena) {}

  // The value is valid until the arena's next allocation.
  std::optional<std::string_view> find(std::string_view key) const;
  // Enters the record at this offset. Returns the offset of the one that it replaces.
  std::optional<std::uint64_t> assign(std::uint64_t offset);
  // Makes room for so many more keys, whose assignment then allocates nothing.
  void reserve(std::uint64_t more);
  void clear();

  bool empty() const { return used_ == 0; }
  const StoreTable& table() const { return table_; }

 private:
  Arena& arena_;
  StoreTable table_{};
  std::uint64_t used_ = 0;
};

}  // namespace ramify::pmi::store
