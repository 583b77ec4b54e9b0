#include "launcher/agent/pmi_socket.h"

#include <utility>

namespace ramify::agent {

PmiSocket::PmiSocket(EventLoop& loop, Fd socket, Rank rank, pmi::wire::Server& server,
                     const pmi::RankEvents& events,
                     std::function<void(const Error&)> on_bad_request)
    : socket_(std::in_place, loop, std::move(socket)),
      connection_({rank, server, events, [this](std::string_view reply) { send(reply); }}),
      on_bad_request_(std::move(on_bad_request)) {
  socket_->when_readable([this] { read(); });
}

void PmiSocket::drain_and_close() {
  if (socket_) read();
  socket_.reset();
}

void PmiSocket::read() {
  const ReadResult result = read_some(socket_->fd());
  const Status served = connection_.receive(result.data);
  if (!served) on_bad_request_(served.error());
  if (!served || result.ended) {
    socket_.reset();
  } else if (unsent_.empty()) {
    socket_->when_readable([this] { read(); });
  }
}

void PmiSocket::send(std::string_view reply) {
  if (!socket_) return;
  const bool was_blocked = !unsent_.empty();
  unsent_ += reply;
  if (!was_blocked) flush();
}

// A rank that does not read its replies is not listened to until it does.
void PmiSocket::flush() {
  unsent_.erase(0, write_some(socket_->fd(), unsent_).value_or(unsent_.size()));
  if (unsent_.empty()) return;
  socket_->when_writable([this] {
    flush();
    if (unsent_.empty()) socket_->when_readable([this] { read(); });
  });
}

}  // namespace ramify::agent
