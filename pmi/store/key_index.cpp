#include "pmi/store/key_index.h"

#include <algorithm>
#include <utility>

namespace ramify::pmi::store {
namespace {

constexpr std::size_t min_slots = 64;

std::uint32_t hash_of(std::string_view key) {
  return std::max(1U, static_cast<std::uint32_t>(std::hash<std::string_view>()(key)));
}

}  // namespace

std::optional<Location> KeyIndex::find(std::string_view key) const {
  if (slots_.empty()) return std::nullopt;
  const Slot& slot = slots_[probe(key, hash_of(key))];
  return slot.hash ? std::optional(slot.location) : std::nullopt;
}

std::optional<Location> KeyIndex::assign(std::string_view key, Location location) {
  if (4 * used_ >= 3 * slots_.size()) grow();
  const std::uint32_t hash = hash_of(key);
  const Slot before = std::exchange(slots_[probe(key, hash)], {hash, location});
  if (before.hash) return before.location;
  ++used_;
  return std::nullopt;
}

void KeyIndex::clear() {
  slots_ = std::vector<Slot>();
  used_ = 0;
}

// Returns the key's slot, or the free slot where it belongs.
std::size_t KeyIndex::probe(std::string_view key, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t i = hash & mask;; i = (i + 1) & mask) {
    const Slot& slot = slots_[i];
    if (!slot.hash || (slot.hash == hash && key_at_(slot.location) == key)) return i;
  }
}

void KeyIndex::grow() {
  std::vector<Slot> larger(std::max(min_slots, 2 * slots_.size()));
  const std::size_t mask = larger.size() - 1;
  for (const Slot& slot : slots_) {
    if (!slot.hash) continue;
    std::size_t i = slot.hash & mask;
    while (larger[i].hash) i = (i + 1) & mask;
    larger[i] = slot;
  }
  slots_ = std::move(larger);
}

}  // namespace ramify::pmi::store
