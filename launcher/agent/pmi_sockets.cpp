#include "launcher/agent/pmi_sockets.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <span>
#include <utility>

#include "base/cpu_set.h"
#include "base/error.h"
#include "base/os/descriptor_passing.h"

namespace ramify::agent {
namespace {

constexpr int at_once = MSG_DONTWAIT | MSG_NOSIGNAL;

constexpr std::size_t max_read_size = std::size_t{64} * 1024;

ReadResult receive_some(int socket, bool peeks) {
  static std::array<char, max_read_size> buffer;
  const ssize_t size = recv(socket, buffer.data(), buffer.size(), at_once | (peeks ? MSG_PEEK : 0));
  if (size > 0) return {.data = {buffer.data(), static_cast<std::size_t>(size)}};
  return {.ended = size == 0 || (errno != EAGAIN && errno != EINTR)};
}

// Returns how much is dealt with, which for a broken socket is everything.
std::size_t send_some(int socket, std::string_view bytes, int descriptor = -1) {
  const ssize_t size =
      os::send_with_descriptors(socket, bytes, {&descriptor, descriptor >= 0 ? 1U : 0U});
  if (size >= 0) return size;
  // The kernel limits the descriptors that are in flight, and the rank can do without this one.
  if (descriptor >= 0) return send_some(socket, bytes);
  return errno == EAGAIN || errno == EINTR ? 0 : bytes.size();
}

}  // namespace

PmiSockets::PmiSockets(EventLoop& loop, OnInput on_input)
    : on_input_(std::move(on_input)),
      epoll_(loop, Fd(checked(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll set"))) {
  epoll_.when_readable([this] { poll(); });
}

PmiSockets::~PmiSockets() {
  for (auto& [rank, socket] : sockets_) end_thread(socket);
}

void PmiSockets::open(Rank rank, Fd socket) {
  close(rank);
  watch(EPOLL_CTL_ADD, rank, socket.get(), EPOLLIN);
  sockets_[rank].fd = std::move(socket);
}

void PmiSockets::close(Rank rank) {
  const auto closed = sockets_.extract(rank);
  if (!closed) return;
  Socket& socket = closed.mapped();
  end_thread(socket);
  watch(EPOLL_CTL_DEL, rank, socket.fd.get(), 0);
}

void PmiSockets::end_thread(Socket& socket) {
  if (!socket.thread) return;
  shutdown(socket.fd.get(), SHUT_RDWR);
  socket.thread.reset();
  --threads_;
}

// The limit is for a process that the rank has left behind, and that writes on.
void PmiSockets::drain(Rank rank) {
  constexpr int max_reads = 64;
  if (is_open(rank) && sockets_.at(rank).thread) {
    shutdown(sockets_.at(rank).fd.get(), SHUT_RDWR);
    take_back(rank);
  }
  for (int reads = 0; reads < max_reads && is_open(rank) && read(rank);) ++reads;
}

// A rank that does not read its replies has no more requests read until it does.
void PmiSockets::send(Rank rank, std::string_view reply) {
  const auto found = sockets_.find(rank);
  if (found == sockets_.end()) return;
  Socket& socket = found->second;
  if (socket.unsent.empty() && socket.peeked == 0) {
    reply.remove_prefix(send_some(socket.fd.get(), reply, std::exchange(socket.attached, -1)));
    if (!reply.empty()) watch(EPOLL_CTL_MOD, rank, socket.fd.get(), EPOLLOUT);
  }
  socket.unsent += reply;
}

void PmiSockets::attach(Rank rank, int descriptor) {
  finish_peeked();
  if (is_open(rank)) sockets_.at(rank).attached = descriptor;
}

// One CPU is left to the loop. A thread ends by making the loop find its socket ready.
void PmiSockets::lend(Rank rank, const pmi::wire::Server& server) {
  if (threads_ == 0) max_threads_ = std::max<std::size_t>(current_cpus().size(), 1) - 1;
  if (threads_ >= max_threads_) return;
  finish_peeked();
  if (!is_open(rank) || !sockets_.at(rank).unsent.empty()) return;
  Socket& socket = sockets_.at(rank);
  const int fd = socket.fd.get();
  watch(EPOLL_CTL_DEL, rank, fd, 0);
  socket.thread.emplace(fd, server,
                        [this, rank, fd] { watch(EPOLL_CTL_ADD, rank, fd, EPOLLIN | EPOLLOUT); });
  if (socket.thread->has_started()) {
    ++threads_;
  } else {
    socket.thread.reset();
    watch(EPOLL_CTL_ADD, rank, fd, EPOLLIN);
  }
}

// The links and the ranks' output get their turn after a few rounds.
void PmiSockets::poll() {
  constexpr int max_rounds = 8;
  std::array<epoll_event, IoRing::capacity / 2> events;
  for (int round = 0; round < max_rounds; ++round) {
    const int ready = epoll_wait(epoll_.fd(), events.data(), events.size(), 0);
    if (ready <= 0) break;
    const bool peeks = uses_ring(ready);
    for (const epoll_event& event : std::span(events).first(ready))
      on_ready(Rank{event.data.u32}, peeks);
    finish_peeked();
  }
  epoll_.when_readable([this] { poll(); });
}

// A small job would not regain the cost of making the ring.
bool PmiSockets::uses_ring(int ready) {
  constexpr std::size_t min_crowded_rounds = 16;
  if (ready < 2) return false;
  if (++crowded_rounds_ == min_crowded_rounds) ring_.emplace();
  return ring_ && ring_->is_usable();
}

void PmiSockets::finish_peeked() {
  using Kind = IoRing::Transfer::Kind;
  static std::array<char, max_read_size> discarded;
  std::erase_if(peeked_, [this](Rank rank) { return !is_open(rank); });
  if (peeked_.empty()) return;
  std::vector<IoRing::Transfer> transfers;
  for (const Rank rank : peeked_) {
    Socket& socket = sockets_.at(rank);
    transfers.push_back({Kind::send, socket.fd.get(), socket.unsent});
    transfers.push_back({Kind::receive, socket.fd.get(), {discarded.data(), socket.peeked}});
  }
  for (const auto& left : std::span(transfers).subspan(ring_->run(transfers))) {
    if (left.kind == Kind::receive)
      recv(left.socket, left.bytes.data(), left.bytes.size(), at_once);
  }
  for (std::size_t i = 0; const Rank rank : std::exchange(peeked_, {})) {
    Socket& socket = sockets_.at(rank);
    socket.peeked = 0;
    socket.unsent.erase(0, std::max(transfers[2 * i++].result, 0));
    if (!socket.unsent.empty()) watch(EPOLL_CTL_MOD, rank, socket.fd.get(), EPOLLOUT);
  }
}

void PmiSockets::on_ready(Rank rank, bool peeks) {
  const auto found = sockets_.find(rank);
  if (found == sockets_.end()) return;
  Socket& socket = found->second;
  if (socket.thread) {
    take_back(rank);
  } else if (socket.unsent.empty()) {
    read(rank, peeks);
  } else {
    socket.unsent.erase(0, send_some(socket.fd.get(), socket.unsent));
    if (socket.unsent.empty()) watch(EPOLL_CTL_MOD, rank, socket.fd.get(), EPOLLIN);
  }
}

// Returns whether there was input.
bool PmiSockets::read(Rank rank, bool peeks) {
  Socket& socket = sockets_.at(rank);
  const ReadResult input = receive_some(socket.fd.get(), peeks);
  if (peeks && !input.data.empty()) {
    socket.peeked = input.data.size();
    peeked_.push_back(rank);
  }
  if (input.ended || !input.data.empty()) on_input_(rank, input);
  if (input.ended) close(rank);
  return !input.data.empty();
}

void PmiSockets::take_back(Rank rank) {
  Socket& socket = sockets_.at(rank);
  const std::string unanswered(socket.thread->join());
  socket.thread.reset();
  --threads_;
  watch(EPOLL_CTL_MOD, rank, socket.fd.get(), EPOLLIN);
  if (!unanswered.empty()) on_input_(rank, {unanswered});
}

void PmiSockets::watch(int operation, Rank rank, int fd, std::uint32_t events) const {
  epoll_event event{.events = events, .data = {.u32 = number(rank)}};
  checked(epoll_ctl(epoll_.fd(), operation, fd, &event), "cannot watch a rank's PMI socket");
}

}  // namespace ramify::agent
