#pragma once

// Owned file descriptors, and reads and writes on them. Ramify opens all with close-on-exec.

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

namespace ramify {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd reader;
  Fd writer;
};

struct SocketPair {
  Fd ours;
  Fd theirs;
};

Pipe make_pipe();
SocketPair make_socket_pair();
Fd open_null();
Fd duplicate(int fd);
// A memfd that holds `contents`, with its offset at 0.
Fd make_memory_file(std::string_view contents = {});
// Closes every descriptor from `lowest` up. It does not allocate, so a child of vfork may call it.
void close_from(int lowest);

// The result of one read of a non-blocking descriptor.
struct ReadResult {
  std::string_view data;  // Valid until the thread's next read.
  bool ended = false;     // True at end of file or after an error.
  int error = 0;
};

inline constexpr std::size_t max_read_size = std::size_t{256} * 1024;

ReadResult read_some(int fd, std::size_t limit = max_read_size);
// Returns the number of bytes written, which may be 0. On an error it returns nothing and sets
// errno.
std::optional<std::size_t> write_some(int fd, std::string_view data);
// Blocks until everything is written. Returns errno, or 0.
int write_all(int fd, std::string_view data);

}  // namespace ramify
