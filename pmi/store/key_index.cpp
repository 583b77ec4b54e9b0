#include "pmi/store/key_index.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "pmi/store/record.h"

namespace ramify::pmi::store {
namespace {

using Slot = std::uint64_t;

constexpr std::uint64_t min_slots = 64;
constexpr Slot offset_mask = (Slot{1} << STORE_OFFSET_BITS) - 1;

Block block_of(const StoreTable& table) { return {table.offset, table.slot_count * sizeof(Slot)}; }

Slot& slot_at(Arena& arena, const StoreTable& table, std::uint64_t position) {
  return reinterpret_cast<Slot*>(arena.at(table.offset))[position];
}

// Returns what the slot held before.
Slot insert(Arena& arena, const StoreTable& table, std::uint64_t offset) {
  const StoreRecord record = store_read_record(arena.memory(), offset);
  const std::uint64_t hash = store_hash(record.key, record.key_size);
  const StoreSlot found = store_find(arena.memory(), table, record.key, record.key_size, hash);
  return std::exchange(slot_at(arena, table, found.position), (hash & ~offset_mask) | offset);
}

}  // namespace

std::optional<std::string_view> KeyIndex::find(std::string_view key) const {
  if (empty()) return std::nullopt;
  const std::uint64_t hash = store_hash(key.data(), key.size());
  const StoreSlot found = store_find(arena_.memory(), table_, key.data(), key.size(), hash);
  return found.record.key ? std::optional(value_of(found.record)) : std::nullopt;
}

std::optional<std::uint64_t> KeyIndex::assign(std::uint64_t offset) {
  reserve(1);
  if (const Slot before = insert(arena_, table_, offset)) return before & offset_mask;
  ++used_;
  return std::nullopt;
}

// A table is at most three quarters full.
void KeyIndex::reserve(std::uint64_t more) {
  const std::uint64_t needed = ((used_ + more) * 4 + 2) / 3;
  if (needed <= table_.slot_count) return;
  const std::uint64_t slot_count = std::max(min_slots, std::bit_ceil(needed));
  const Block block = arena_.allocate(slot_count * sizeof(Slot));
  std::memset(arena_.at(block.offset), 0, block.size);
  const StoreTable smaller = std::exchange(table_, {block.offset, slot_count});
  for (std::uint64_t position = 0; position < smaller.slot_count; ++position) {
    if (const Slot slot = slot_at(arena_, smaller, position))
      insert(arena_, table_, slot & offset_mask);
  }
  arena_.free(block_of(smaller));
}

void KeyIndex::clear() {
  arena_.free(block_of(std::exchange(table_, {})));
  used_ = 0;
}

}  // namespace ramify::pmi::store
