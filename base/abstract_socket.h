#pragma once

// Unix sockets in Linux's abstract namespace. An address has no file, is freed when its socket
// closes, and is visible to every user of the machine.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/fd.h"

namespace ramify {

class AbstractAddress {
 public:
  explicit AbstractAddress(std::string_view name)
      : size_(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size())) {
    name.copy(&address_.sun_path[1], sizeof address_.sun_path - 1);
  }

  bool bind_socket(const Fd& socket) const { return bind(socket.get(), address(), size_) == 0; }
  bool connect_socket(const Fd& socket) const {
    return connect(socket.get(), address(), size_) == 0;
  }

 private:
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_;
};

inline Fd open_local_socket() {
  return Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// The process at the other end of a local socket, if it is this user's. Its pid is 0 if it lies in
// another namespace.
inline std::optional<pid_t> trusted_peer(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
    return std::nullopt;
  return peer.pid;
}

}  // namespace ramify
