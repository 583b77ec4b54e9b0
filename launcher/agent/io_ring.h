#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace ramify::agent {

// An io_uring, which makes many sends and receives in one system call. None of them ever waits.
class IoRing {
 public:
  struct Transfer {
    enum class Kind { send, receive } kind;
    int socket;
    std::span<char> bytes;
    int result = 0;  // The number of bytes, or a negated errno.
  };
  static constexpr std::size_t capacity = 128;

  IoRing();
  ~IoRing();

  // False if the kernel is too old, or forbids it, as many sites and containers do.
  bool is_usable() const { return queues_ != nullptr; }
  // Makes the transfers in order. Returns how many it has made, which is fewer if memory is short.
  std::size_t run(std::span<Transfer> transfers);

 private:
  struct Queues;
  std::unique_ptr<Queues> queues_;
};

}  // namespace ramify::agent
