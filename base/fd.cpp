#include "base/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/syscalls.h"

namespace ramify {
namespace {

// Returns false if /proc cannot be read.
bool close_listed_from(int lowest) {
  const Fd directory(open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 4096> entries;
  long size = 0;
  while ((size = syscall(SYS_getdents64, directory.get(), entries.data(), entries.size())) > 0) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[offset]);
      int fd = -1;
      std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), fd);
      if (fd >= lowest && fd != directory.get()) close(fd);
      offset += entry->d_reclen;
    }
  }
  return size == 0;
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

SocketPair make_socket_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "cannot make a socket");
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd open_null() {
  return Fd(checked(open("/dev/null", O_RDWR | O_CLOEXEC), "cannot open /dev/null"));
}

Fd duplicate(int fd) {
  return Fd(checked(fcntl(fd, F_DUPFD_CLOEXEC, 0), "cannot duplicate a descriptor"));
}

Fd make_memory_file(std::string_view contents) {
  Fd file(checked(memfd_create("ramify", MFD_CLOEXEC), "cannot make a file in memory"));
  checked(pwrite(file.get(), contents.data(), contents.size(), 0), "cannot fill a file in memory");
  return file;
}

void close_from(int lowest) {
  if (syscall(SYS_close_range, lowest, ~0U, 0) == 0 || close_listed_from(lowest)) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  for (rlim_t fd = lowest; fd < limit.rlim_cur; ++fd) close(static_cast<int>(fd));
}

ReadResult read_some(int fd, std::size_t limit) {
  thread_local const auto buffer =
      std::make_unique_for_overwrite<std::array<char, max_read_size>>();
  const ssize_t size = read(fd, buffer->data(), std::min(limit, max_read_size));
  if (size > 0) return {.data = {buffer->data(), static_cast<std::size_t>(size)}};
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return {};
  return {.ended = true, .error = size < 0 ? errno : 0};
}

std::optional<std::size_t> write_some(int fd, std::string_view data) {
  const ssize_t size = write(fd, data.data(), data.size());
  if (size >= 0) return size;
  if (errno == EAGAIN || errno == EINTR) return 0;
  return std::nullopt;
}

int write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const auto written = write_some(fd, data);
    if (!written) return errno;
    data.remove_prefix(*written);
    pollfd writable{.fd = fd, .events = POLLOUT};
    if (*written == 0) poll(&writable, 1, -1);
  }
  return 0;
}

}  // namespace ramify
