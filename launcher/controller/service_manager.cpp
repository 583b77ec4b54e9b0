#include "launcher/controller/service_manager.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <chrono>
#include <cstddef>

#include "base/environment.h"
#include "base/fd.h"

namespace ramify::controller {

void notify_service_manager(std::span<const std::string> environment, ServiceState state) {
  const std::string_view path = find_variable(environment, notify_variable).value_or("");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';

  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::steady_clock::now().time_since_epoch());
  const std::string text = state == ServiceState::ready
                               ? "READY=1"
                               : fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count());
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 2};  // At boot, systemd's queue may be full for a moment.
  setsockopt(sender.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  sendto(sender.get(), text.data(), text.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address),
         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

}  // namespace ramify::controller
