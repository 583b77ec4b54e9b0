#include "pmi/pmix_door.h"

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
#include "pmi/pmix_library.h"

namespace ramify::pmi {
namespace {

constexpr int no_listener = -1;
constexpr int any_listener = -2;  // While libpmix starts, and we do not know its descriptor.
std::atomic<int> inner_listener = no_listener;

std::atomic<bool> has_handed_over = false;
constexpr std::chrono::seconds accept_timeout{10};

std::mutex lobby_lock;
std::deque<Fd> lobby;  // Clients that libpmix has yet to accept.

// For so long the kernel holds a silent connection back, which costs us no descriptor.
constexpr int seconds_held_back = 600;
// When the kernel's queue overflows it holds nothing back, and a rank may be about to speak.
constexpr int milliseconds_to_speak = 20;

// What each of libpmix's messages begins with.
struct alignas(std::size_t) MessageHeader {
  std::int32_t peer;
  std::uint32_t tag;
  std::uint32_t size;
};

// Leaves it unread. A client sends it in one piece, so this gives nothing unless it is whole.
std::optional<std::string> peek_first_message(int socket) {
  pollfd words{.fd = socket, .events = POLLIN};
  poll(&words, 1, milliseconds_to_speak);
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

// 0 unless it is an IPv4 socket.
std::uint16_t port_of(int socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return address.sin_family == AF_INET ? ntohs(address.sin_port) : 0;
}

// Makes libpmix call accept.
void ring(std::uint16_t port) {
  const Fd bell(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_in address = loopback(port);
  std::ignore = connect(bell.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  pollfd connected{.fd = bell.get(), .events = POLLOUT};
  poll(&connected, 1, milliseconds_to_speak);
}

// Whoever has rung, libpmix gets the next client. It may stop listening if accept fails, so with
// nobody there it gets a socket on which no read can wait.
void swap_for_client(int listener, int socket) {
  const int inner = inner_listener;
  if (inner != listener && inner != any_listener) return;
  const std::scoped_lock lock(lobby_lock);
  if (lobby.empty()) {
    shutdown(socket, SHUT_RDWR);
  } else {
    dup2(lobby.front().get(), socket);
    lobby.pop_front();
    has_handed_over = true;
  }
}

}  // namespace

Result<Fd> PmixDoor::listen() {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_in address = loopback(0);
  setsockopt(listener.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds_held_back,
             sizeof seconds_held_back);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return fail("cannot listen for PMIx: {}. It needs a loopback interface that is up",
                errno_text());
  }
  return listener;
}

PmixDoor::PmixDoor(EventLoop& loop, Fd listener, Events events)
    : listener_(loop, std::move(listener)), events_(std::move(events)), accept_timer_(loop) {
  listener_.when_readable([this] { admit(); });
}

std::uint16_t PmixDoor::port() const { return port_of(listener_.fd()); }

bool PmixDoor::wake_library(const std::optional<PmixHandshake>& cause) {
  if (!events_.start_library) return library_runs();
  const std::set<int> older = listeners();
  inner_listener = any_listener;
  const Status started = std::exchange(events_.start_library, nullptr)(cause);
  int inner = no_listener;
  for (const int fd : listeners()) {
    if (!older.contains(fd) && port_of(fd) != 0) inner = fd;
  }
  inner_listener = inner;
  if (!started) {
    events_.failed(started.error());
  } else if (inner == no_listener) {
    events_.failed(
        {fmt::format("{} has started, but does not listen on an IPv4 port, so ranks "
                     "cannot reach it. Give the path of another in RAMIFY_LIBPMIX",
                     libpmix().path)});
  } else {
    inner_port_ = port_of(inner);
  }
  return library_runs();
}

void PmixDoor::admit() {
  Fd client(accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  listener_.when_readable([this] { admit(); });
  const auto message = client ? peek_first_message(client.get()) : std::nullopt;
  if (!message) return;
  const auto handshake =
      PmixHandshake::parse(std::string_view(*message).substr(sizeof(MessageHeader)));
  if (!wake_library(handshake)) return;
  if (handshake) client = events_.admit(std::move(client), *handshake, *message);
  {
    const std::scoped_lock lock(lobby_lock);
    lobby.push_back(std::move(client));
  }
  ring(inner_port_);
  expect_accept();
}

// A libpmix that took its connections in some other way would leave every rank waiting.
void PmixDoor::expect_accept() {
  if (has_handed_over || accept_timer_.pending()) return;
  accept_timer_.after_awake(accept_timeout, [this] {
    if (has_handed_over) return;
    events_.failed({fmt::format(
        "{} (libpmix {}) has not called accept() for {}, so Ramify cannot hand it the ranks' "
        "connections. Give the path of another in RAMIFY_LIBPMIX",
        libpmix().path, libpmix().release.to_string(), format_duration(accept_timeout))});
  });
}

}  // namespace ramify::pmi

// libpmix cannot be handed a connection, so this takes the place of the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int accept(int listener, sockaddr* address, socklen_t* size) {
  const int socket = accept4(listener, address, size, 0);
  if (socket >= 0) ramify::pmi::swap_for_client(listener, socket);
  return socket;
}
