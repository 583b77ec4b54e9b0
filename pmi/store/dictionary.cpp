#include "pmi/store/dictionary.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "pmi/store/record.h"

namespace ramify::pmi::store {
namespace {

constexpr std::size_t max_record_size = STORE_RECORD_HEADER_SIZE + max_key_size + max_value_size;

// Visits the offset of each record of a chunk. The visitor may move the arena.
template <class OnOffset>
void for_each_offset(const Arena& arena, std::uint64_t first, std::uint64_t size, OnOffset visit) {
  for (std::uint64_t offset = first; offset < first + size;) {
    const std::uint64_t next = offset + size_of(store_read_record(arena.memory(), offset));
    visit(std::exchange(offset, next));
  }
}

}  // namespace

void Dictionary::put(std::string_view key, std::string_view value) {
  const StoreRecord record{key.data(), key.size(), value.data(), value.size()};
  if (has_open_chunk_ && own_.back().size + size_of(record) > chunk_size_) close_chunk();

  const std::scoped_lock changing(lock_);
  if (!std::exchange(has_open_chunk_, true))
    own_.push_back({arena_.allocate(std::max(chunk_size_, max_record_size))});
  Chunk& chunk = own_.back();
  const std::uint64_t offset = chunk.block.offset + chunk.size;
  chunk.size += static_cast<std::uint32_t>(store_write_record(arena_.at(offset), record));
  ++chunk.live_records;
  const bool is_first = unfenced_.empty();
  unfenced_.assign(offset);
  if (is_first) publish_unfenced();
}

std::optional<std::string_view> Dictionary::get(std::string_view key) const {
  const auto value = unfenced_.find(key);
  return value ? value : fenced_.find(key);
}

std::optional<std::size_t> Dictionary::copy_value(std::string_view key, std::span<char> out) const {
  const std::shared_lock reading(lock_);
  const auto value = get(key);
  return value ? std::optional(value->copy(out.data(), out.size())) : std::nullopt;
}

void Dictionary::close_chunk() {
  if (std::exchange(has_open_chunk_, false)) arena_.shrink(own_.back().block, own_.back().size);
}

Status Dictionary::add_chunk(HostId origin, std::uint32_t index, std::string_view records) {
  Chunk chunk{.size = static_cast<std::uint32_t>(records.size())};
  if (!for_each_record(records, [&](const StoreRecord&) { ++chunk.live_records; }))
    return fail("a chunk ends in the middle of a record");
  if (records.empty() || received_.contains({origin, index})) return {};

  const std::scoped_lock changing(lock_);
  chunk.block = arena_.allocate(records.size());
  records.copy(arena_.at(chunk.block.offset), records.size());
  received_.emplace(std::pair(origin, index), chunk);
  return {};
}

void Dictionary::commit(std::size_t own_count) {
  auto chunks = std::exchange(received_, {});
  for (std::uint32_t index = 0; index < own_count; ++index) {
    chunks.insert_or_assign({self_, index}, own_.front());
    own_.pop_front();
  }
  if (chunks.empty()) return;
  std::uint64_t records = 0;
  for (const auto& [order, chunk] : chunks) records += chunk.live_records;

  const std::scoped_lock changing(lock_);
  ++std::atomic_ref(arena_.header().generation);
  std::atomic_thread_fence(std::memory_order_release);
  unfenced_.clear();
  fenced_.reserve(records);
  for (const auto& [order, chunk] : chunks) enter_fenced(chunk);
  arena_.header().fenced = fenced_.table();
  for (const Chunk& chunk : own_) {
    for_each_offset(arena_, chunk.block.offset, chunk.size,
                    [this](std::uint64_t offset) { unfenced_.assign(offset); });
  }
  publish_unfenced();
  ++std::atomic_ref(arena_.header().generation);
}

const Fd& Dictionary::share() {
  const std::scoped_lock changing(lock_);
  return arena_.share();
}

std::string_view Dictionary::records_of(const Chunk& chunk) const {
  return {arena_.memory().start + chunk.block.offset, chunk.size};
}

// A chunk whose every record has been overwritten is freed.
void Dictionary::enter_fenced(const Chunk& chunk) {
  fenced_chunks_.emplace(chunk.block.offset, chunk);
  for_each_offset(arena_, chunk.block.offset, chunk.size, [this](std::uint64_t offset) {
    const auto overwritten = fenced_.assign(offset);
    if (!overwritten) return;
    const auto holder = std::prev(fenced_chunks_.upper_bound(*overwritten));
    if (--holder->second.live_records > 0) return;
    arena_.free(holder->second.block);
    fenced_chunks_.erase(holder);
  });
}

void Dictionary::publish_unfenced() {
  std::atomic_ref(arena_.header().has_unfenced_keys) = !unfenced_.empty();
}

}  // namespace ramify::pmi::store
