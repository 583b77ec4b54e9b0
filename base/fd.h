#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

namespace ramify {

// An owned descriptor. All that Ramify opens are close-on-exec.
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
// A file in memory, to be read from its start.
Fd make_memory_file(std::string_view contents = {});
// Closes every descriptor from `lowest` up. It does not allocate, so a child of vfork may call it.
void close_from(int lowest);

// What one read of a non-blocking descriptor gave.
struct ReadResult {
  std::string_view data;  // Valid until the thread's next read.
  bool ended = false;     // By end of file, or by `error`.
  int error = 0;
};

inline constexpr std::size_t largest_read = std::size_t{256} * 1024;

ReadResult read_some(int fd, std::size_t limit = largest_read);
// How much a non-blocking descriptor took, or nothing, with errno set, if it will take no more.
std::optional<std::size_t> write_some(int fd, std::string_view data);
// Waits as long as it takes. Returns errno, or 0.
int write_all(int fd, std::string_view data);

}  // namespace ramify
