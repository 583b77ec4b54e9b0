#include "pmi/store/arena.h"

#include <algorithm>
#include <stdexcept>

namespace ramify::pmi::store {
namespace {

constexpr std::uint64_t min_mapping_size = std::uint64_t{256} * 1024;
constexpr std::uint64_t huge_page_size = std::uint64_t{2} * 1024 * 1024;
constexpr std::uint64_t max_mapping_size = std::uint64_t{1} << STORE_OFFSET_BITS;

std::uint64_t round_up(std::uint64_t size, std::uint64_t unit = sizeof(std::uint64_t)) {
  return (size + unit - 1) / unit * unit;
}

}  // namespace

Block Arena::allocate(std::uint64_t size) {
  size = round_up(size);
  allocated_ += size;
  const auto best = gaps_by_size_.lower_bound({size, 0});
  if (best == gaps_by_size_.end()) return extend(size);
  const Block gap{.offset = best->second, .size = best->first};
  remove_gap(gap);
  if (gap.size > size) add_gap({gap.offset + size, gap.size - size});
  return {gap.offset, size};
}

void Arena::free(Block block) {
  if (block.size == 0) return;
  allocated_ -= block.size;
  if (const auto next = gaps_.find(block.offset + block.size); next != gaps_.end()) {
    block.size += next->second;
    remove_gap({next->first, next->second});
  }
  if (const auto next = gaps_.lower_bound(block.offset); next != gaps_.begin()) {
    if (const auto [offset, size] = *std::prev(next); offset + size == block.offset) {
      block = {offset, size + block.size};
      remove_gap({offset, size});
    }
  }
  if (block.offset + block.size == end_) {
    end_ = block.offset;
  } else {
    add_gap(block);
  }
}

void Arena::shrink(Block& block, std::uint64_t size) {
  size = round_up(size);
  free({block.offset + size, block.size - size});
  block.size = size;
}

StoreMemory Arena::memory() const {
  return memory_ ? StoreMemory{memory_->data(), memory_->size()} : StoreMemory{};
}

SharedMemory& Arena::mapped() {
  if (!memory_) {
    memory_.emplace(min_mapping_size);
    reinterpret_cast<StoreHeader*>(memory_->data())->size = min_mapping_size;
  }
  return *memory_;
}

Block Arena::extend(std::uint64_t size) {
  const Block block{std::exchange(end_, end_ + size), size};
  if (end_ > max_mapping_size) throw std::length_error("the PMI dictionary is over 1 TiB");
  if (end_ > mapped().size()) {
    mapped().grow(round_up(end_ + end_ / 4, huge_page_size));
    __atomic_store_n(&header().size, mapped().size(), __ATOMIC_RELEASE);
  }
  // Most dictionaries are small, and would not fill what they had populated.
  if (end_ > std::max(populated_, min_mapping_size)) {
    mapped().populate(block.offset, block.size);
    populated_ = end_;
  }
  return block;
}

void Arena::add_gap(Block gap) {
  gaps_.emplace(gap.offset, gap.size);
  gaps_by_size_.emplace(gap.size, gap.offset);
}

void Arena::remove_gap(Block gap) {
  gaps_.erase(gap.offset);
  gaps_by_size_.erase({gap.size, gap.offset});
}

}  // namespace ramify::pmi::store
