#include "tree/net/tcp.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <random>
#include <string_view>

#include "base/duration.h"

namespace ramify::tree::net {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

using Endpoint = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Endpoint parse_endpoint(const std::string& address, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found);
  return {error ? nullptr : found, freeaddrinfo};
}

void set_option(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// Accepted sockets inherit their listener's options.
Fd open_socket(const Endpoint& endpoint) {
  if (!endpoint) return {};
  Fd fd(socket(endpoint->ai_family, SOCK_STREAM | socket_flags, 0));
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  return fd;
}

Fd bind_to(const std::string& address, std::uint16_t port, bool reuses) {
  const Endpoint endpoint = parse_endpoint(address, port);
  Fd fd = open_socket(endpoint);
  if (!fd) return {};
  if (endpoint->ai_family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (reuses) set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  return bind(fd.get(), endpoint->ai_addr, endpoint->ai_addrlen) == 0 ? std::move(fd) : Fd();
}

Fd listen_on(const std::string& address, std::uint16_t port) {
  Fd fd = bind_to(address, port, port != 0);
  return fd && listen(fd.get(), SOMAXCONN) == 0 ? std::move(fd) : Fd();
}

// Empty for an unknown family. A link-local IPv6 address ends in '%' and its interface.
std::string numeric_address(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  constexpr std::string_view ipv4_in_ipv6 = "::ffff:";
  return &text[std::string_view(text.data()).starts_with(ipv4_in_ipv6) ? ipv4_in_ipv6.size() : 0];
}

std::string address_of(int socket, decltype(&getsockname) get_name) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  return get_name(socket, address, &size) == 0 ? numeric_address(address) : "";
}

bool is_link_local(const sockaddr* address) {
  return address->sa_family == AF_INET6 &&
         IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

std::vector<std::string> list_own_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  std::vector<std::string> addresses;
  for (const ifaddrs* entry = first; entry; entry = entry->ifa_next) {
    if (!entry->ifa_addr || (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    std::string address = is_link_local(entry->ifa_addr) ? "" : numeric_address(entry->ifa_addr);
    if (!address.empty()) addresses.push_back(std::move(address));
  }
  return addresses;
}

}  // namespace

// A launch asks once for each child, and listing the interfaces takes long.
std::vector<std::string> own_addresses() {
  thread_local std::vector<std::string> addresses;
  thread_local TimePoint expiry = TimePoint::min();
  if (Clock::now() >= expiry) {
    addresses = list_own_addresses();
    expiry = Clock::now() + std::chrono::seconds(1);
  }
  return addresses;
}

std::optional<bool> resolves_to_this_host(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return std::nullopt;
  const Endpoint owner(found, freeaddrinfo);
  const std::vector<std::string> own = own_addresses();
  for (const addrinfo* entry = found; entry; entry = entry->ai_next) {
    const std::string address = numeric_address(entry->ai_addr);
    if (address.starts_with("127.") || address == "::1" || std::ranges::count(own, address) > 0)
      return true;
  }
  return false;
}

Fd listen_on_loopback(std::uint16_t port) { return listen_on("127.0.0.1", port); }

Fd listen_on_all_addresses(std::uint16_t port) {
  Fd both_families = listen_on("::", port);
  return both_families ? std::move(both_families) : listen_on("0.0.0.0", port);
}

// The option is set only afterwards, so that two reservations exclude each other.
Fd reserve_port(std::uint16_t port) {
  Fd fd = bind_to("::", port, false);
  if (!fd) fd = bind_to("0.0.0.0", port, false);
  if (fd) set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  return fd;
}

Fd listen_below_ephemeral_ports(Fd (*listen)(std::uint16_t)) {
  constexpr std::uint32_t lowest_port = 20'000;
  constexpr std::uint32_t port_count = 12'000;
  std::random_device random;
  for (int tries = 0; tries < 100; ++tries) {
    const auto port = static_cast<std::uint16_t>(lowest_port + random() % port_count);
    if (Fd socket = listen(port)) return socket;
  }
  return {};
}

std::uint16_t local_port(int socket) {
  sockaddr_in6 address{};  // The port lies at the same offset in a sockaddr_in.
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

std::string local_address(int socket) { return address_of(socket, getsockname); }
std::string peer_address(int socket) { return address_of(socket, getpeername); }

Fd accept_connection(int listener) { return Fd(accept4(listener, nullptr, nullptr, socket_flags)); }

Fd begin_connection(const std::string& address, std::uint16_t port) {
  const Endpoint endpoint = parse_endpoint(address, port);
  Fd fd = open_socket(endpoint);
  if (!fd) return {};
  const bool begun =
      connect(fd.get(), endpoint->ai_addr, endpoint->ai_addrlen) == 0 || errno == EINPROGRESS;
  return begun ? std::move(fd) : Fd();
}

int connection_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

std::chrono::milliseconds initial_silence(int socket) {
  int unread = 0;
  tcp_info info{};
  socklen_t size = sizeof info;
  if (ioctl(socket, FIONREAD, &unread) == 0 && unread == 0)
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return std::chrono::milliseconds(info.tcpi_last_data_recv);
}

std::optional<bool> peer_acknowledges(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::nullopt;
  // Any acknowledgement resets both counts. The first retransmission or probe may still be in
  // flight.
  return info.tcpi_retransmits <= 1 && info.tcpi_probes <= 1;
}

}  // namespace ramify::tree::net
