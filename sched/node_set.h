#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/ids.h"

namespace ramify::sched {

enum class NodeId : std::uint32_t {};  // The scheduler prefers lower ids.

// A set of nodes, as a bitmap. Both operands of an operation must come from the same inventory.
class NodeSet {
 public:
  class Iterator {
   public:
    Iterator(const NodeSet& set, std::size_t word) : set_(&set), word_(word) { skip_empty_words(); }

    NodeId operator*() const { return static_cast<NodeId>(word_ * 64 + std::countr_zero(rest_)); }
    bool operator==(const Iterator&) const = default;

    Iterator& operator++() {
      rest_ &= rest_ - 1;
      if (rest_ == 0) {
        ++word_;
        skip_empty_words();
      }
      return *this;
    }

   private:
    void skip_empty_words() {
      while (word_ < set_->words_.size() && (rest_ = set_->words_[word_]) == 0) ++word_;
    }

    const NodeSet* set_;
    std::size_t word_;
    std::uint64_t rest_ = 0;
  };

  NodeSet() = default;
  explicit NodeSet(std::size_t nodes) : words_((nodes + 63) / 64) {}

  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, words_.size()}; }

  void insert(NodeId node) { words_[number(node) / 64] |= bit_of(node); }
  void erase(NodeId node) { words_[number(node) / 64] &= ~bit_of(node); }
  bool contains(NodeId node) const { return words_[number(node) / 64] & bit_of(node); }
  bool empty() const { return begin() == end(); }

  std::uint32_t size() const {
    std::uint32_t count = 0;
    for (const std::uint64_t word : words_) count += word ? std::popcount(word) : 0;
    return count;
  }

  NodeSet& operator&=(const NodeSet& other) { return combine(other, std::bit_and()); }
  NodeSet& operator|=(const NodeSet& other) { return combine(other, std::bit_or()); }
  NodeSet& operator-=(const NodeSet& other) {
    return combine(other, [](std::uint64_t ours, std::uint64_t theirs) { return ours & ~theirs; });
  }
  friend NodeSet operator&(NodeSet set, const NodeSet& other) { return std::move(set &= other); }
  friend NodeSet operator|(NodeSet set, const NodeSet& other) { return std::move(set |= other); }
  friend NodeSet operator-(NodeSet set, const NodeSet& other) { return std::move(set -= other); }
  bool operator==(const NodeSet&) const = default;

  template <class Predicate>
  NodeSet where(const Predicate& holds) const {
    NodeSet kept = *this;
    for (const NodeId node : *this) {
      if (!holds(node)) kept.erase(node);
    }
    return kept;
  }

 private:
  static std::uint64_t bit_of(NodeId node) { return std::uint64_t{1} << (number(node) % 64); }

  template <class Operation>
  NodeSet& combine(const NodeSet& other, Operation operation) {
    std::ranges::transform(words_, other.words_, words_.begin(), operation);
    return *this;
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace ramify::sched
