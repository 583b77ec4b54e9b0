#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace ramify::pmi::store {

// The position of a record in a Store.
struct Location {
  std::uint32_t chunk;
  std::uint32_t offset;
};

// An open-addressing hash table from a key to its Location. A slot takes only 12 bytes, because the
// keys stay in their chunks.
class KeyIndex {
 public:
  explicit KeyIndex(std::function<std::string_view(Location)> key_at)
      : key_at_(std::move(key_at)) {}

  std::optional<Location> find(std::string_view key) const;
  // Returns the key's previous location.
  std::optional<Location> assign(std::string_view key, Location location);
  void clear();

 private:
  struct Slot {
    std::uint32_t hash = 0;  // 0 marks a free slot.
    Location location{};
  };

  std::size_t probe(std::string_view key, std::uint32_t hash) const;
  void grow();

  std::function<std::string_view(Location)> key_at_;
  std::vector<Slot> slots_;
  std::size_t used_ = 0;
};

}  // namespace ramify::pmi::store
