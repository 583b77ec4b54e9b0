#pragma once

#include <cstddef>

#include "base/fd.h"

namespace ramify::pmi::store {

// A mapping that can grow, and that other processes can map only to read.
class SharedMemory {
 public:
  // Unless `is_shared`, or if the kernel would limit its file, the memory is private.
  SharedMemory(std::size_t size, bool is_shared);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  char* data() const { return data_; }
  std::size_t size() const { return size_; }
  // The mapping may move.
  void grow(std::size_t size);
  // Takes the pages of a range that is about to be written, at less cost than a fault for each.
  void populate(std::size_t offset, std::size_t size) const;
  // A descriptor for readers. It is unset if the memory is private.
  const Fd& read_only() const { return read_only_; }

 private:
  void resize_file(std::size_t size) const;

  Fd file_;
  Fd read_only_;
  char* data_ = nullptr;
  std::size_t size_;
};

}  // namespace ramify::pmi::store
