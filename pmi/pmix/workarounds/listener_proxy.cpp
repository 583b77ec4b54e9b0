#include "pmi/pmix/workarounds/listener_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "base/text.h"
#include "pmi/pmix/library.h"

namespace ramify::pmi::pmix::workarounds {
namespace {

constexpr int no_listener = -1;
constexpr int any_listener = -2;  // libpmix is starting, so its descriptor is not known yet.
std::atomic<int> inner_listener = no_listener;

std::atomic<bool> has_handed_over = false;
constexpr std::chrono::seconds accept_timeout{10};

std::mutex pending_mutex;
std::deque<Fd> pending_clients;  // Clients that libpmix has yet to accept.

// The kernel holds back a silent connection for this long, which costs us no descriptor.
constexpr int defer_accept_seconds = 600;
// When its queue overflows the kernel holds nothing back, so a rank's message may be a little late.
constexpr int first_message_timeout_ms = 20;

// The header of a client's first message. Unlike later ones, it is in the host's byte order.
struct alignas(std::size_t) MessageHeader {
  std::int32_t peer;
  std::uint32_t tag;
  std::uint32_t size;
};

// Returns the first message, without consuming it, if it is complete. Clients send it in one write.
std::optional<std::string> peek_first_message(int socket) {
  pollfd readable{.fd = socket, .events = POLLIN};
  poll(&readable, 1, first_message_timeout_ms);
  MessageHeader header{};
  int arrived = 0;
  if (recv(socket, &header, sizeof header, MSG_PEEK | MSG_DONTWAIT) != sizeof header ||
      ioctl(socket, FIONREAD, &arrived) != 0 || header.size > arrived - sizeof header) {
    return std::nullopt;
  }
  std::string message(sizeof header + header.size, '\0');
  recv(socket, message.data(), message.size(), MSG_PEEK | MSG_DONTWAIT);
  return message;
}

std::set<int> listeners() {
  std::set<int> found;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
    const auto fd = parse_number<int>(entry.path().filename().native());
    int listens = 0;
    socklen_t size = sizeof listens;
    if (fd && getsockopt(*fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens) {
      found.insert(*fd);
    }
  }
  return found;
}

sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// Returns 0 unless the socket is an IPv4 one.
std::uint16_t port_of(int socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return address.sin_family == AF_INET ? ntohs(address.sin_port) : 0;
}

// Makes libpmix call accept.
void wake_listener(std::uint16_t port) {
  const Fd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_in address = loopback(port);
  std::ignore =
      connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  pollfd connected{.fd = connection.get(), .events = POLLOUT};
  poll(&connected, 1, first_message_timeout_ms);
}

// Replaces the connection that libpmix has accepted with the next pending client. libpmix may stop
// listening if accept fails, so if none is pending it gets a socket that has been shut down.
void swap_for_client(int listener, int socket) {
  const int inner = inner_listener;
  if (inner != listener && inner != any_listener) return;
  const std::scoped_lock lock(pending_mutex);
  if (pending_clients.empty()) {
    shutdown(socket, SHUT_RDWR);
  } else {
    dup2(pending_clients.front().get(), socket);
    pending_clients.pop_front();
    has_handed_over = true;
  }
}

}  // namespace

Result<Fd> ListenerProxy::listen() {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_in address = loopback(0);
  setsockopt(listener.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &defer_accept_seconds,
             sizeof defer_accept_seconds);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return fail("cannot listen for PMIx: {}. It needs a loopback interface that is up",
                errno_text());
  }
  return listener;
}

ListenerProxy::ListenerProxy(EventLoop& loop, Fd listener, Events events)
    : listener_(loop, std::move(listener)), events_(std::move(events)), accept_timer_(loop) {
  listener_.when_readable([this] { accept_client(); });
}

std::uint16_t ListenerProxy::port() const { return port_of(listener_.fd()); }

bool ListenerProxy::ensure_library(const std::optional<Handshake>& cause) {
  if (!events_.start_library) return inner_port_ != 0;
  const std::set<int> older = listeners();
  inner_listener = any_listener;
  const Status started = std::exchange(events_.start_library, nullptr)(cause);
  int inner = no_listener;
  for (const int fd : listeners()) {
    if (!older.contains(fd) && port_of(fd) != 0) inner = fd;
  }
  inner_listener = inner;
  if (!started) {
    events_.on_error(started.error());
  } else if (inner == no_listener) {
    events_.on_error(
        {fmt::format("{} has started, but does not listen on an IPv4 port, so ranks "
                     "cannot reach it. Give the path of another in RAMIFY_LIBPMIX",
                     libpmix().path)});
  } else {
    inner_port_ = port_of(inner);
  }
  return inner_port_ != 0;
}

void ListenerProxy::accept_client() {
  Fd client(accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  listener_.when_readable([this] { accept_client(); });
  const auto message = client ? peek_first_message(client.get()) : std::nullopt;
  if (!message) return;
  const auto handshake = Handshake::parse(std::string_view(*message).substr(sizeof(MessageHeader)));
  if (!ensure_library(handshake)) return;
  if (handshake) client = events_.on_client(std::move(client), *handshake, *message);
  {
    const std::scoped_lock lock(pending_mutex);
    pending_clients.push_back(std::move(client));
  }
  wake_listener(inner_port_);
  expect_accept();
}

// A libpmix that did not call accept() would leave every rank waiting, so check that it does.
void ListenerProxy::expect_accept() {
  if (has_handed_over || accept_timer_.pending()) return;
  accept_timer_.after_running(accept_timeout, [this] {
    if (has_handed_over) return;
    events_.on_error({fmt::format(
        "{} (libpmix {}) has not called accept() for {}, so Ramify cannot hand it the ranks' "
        "connections. Give the path of another in RAMIFY_LIBPMIX",
        libpmix().path, libpmix().release.to_string(), format_duration(accept_timeout))});
  });
}

}  // namespace ramify::pmi::pmix::workarounds

// This overrides the C library's accept(), for libpmix. Ramify's own code calls accept4().
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int accept(int listener, sockaddr* address, socklen_t* size) {
  const int socket = accept4(listener, address, size, 0);
  if (socket >= 0) ramify::pmi::pmix::workarounds::swap_for_client(listener, socket);
  return socket;
}
