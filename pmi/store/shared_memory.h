#pragma once

#include <cstddef>

#include "base/fd.h"

namespace ramify::pmi::store {

// A mapping that can grow, and that other processes can map only to read. It is private until one
// asks, since private memory costs less and can have huge pages.
class SharedMemory {
 public:
  explicit SharedMemory(std::size_t size);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  char* data() const { return data_; }
  std::size_t size() const { return size_; }
  // The mapping may move.
  void grow(std::size_t size);
  // Takes the pages of a range that is about to be written, at less cost than a fault for each.
  void populate(std::size_t offset, std::size_t size) const;
  // A descriptor for readers, or none if the kernel would limit the file. The mapping may move, and
  // keeps only its first `used` bytes.
  const Fd& share(std::size_t used);

 private:
  void resize_file(std::size_t size) const;

  Fd file_;
  Fd read_only_;
  char* data_;
  std::size_t size_;
};

}  // namespace ramify::pmi::store
