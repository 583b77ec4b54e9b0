#include "tree/net/listener.h"

#include <utility>

#include "tree/net/tcp.h"

namespace ramify::tree::net {

Listener::Listener(EventLoop& loop, Fd socket, std::function<void(Fd)> on_accept)
    : socket_(loop, std::move(socket)), retry_(loop), on_accept_(std::move(on_accept)) {
  socket_.when_readable([this] { accept(); });
}

std::uint16_t Listener::port() const { return local_port(socket_.fd()); }

void Listener::set_paused(bool is_paused) {
  is_paused_ = is_paused;
  if (!is_paused && std::exchange(has_backlog_, false)) retry_.soon([this] { accept(); });
}

void Listener::accept() {
  has_backlog_ = is_paused_;
  if (is_paused_) return;
  Fd connection = accept_connection(socket_.fd());
  if (!connection && (errno == EMFILE || errno == ENFILE)) {
    retry_.after(Duration(100), [this] { accept(); });  // The socket stays readable: do not spin.
    return;
  }
  socket_.when_readable([this] { accept(); });
  if (connection) on_accept_(std::move(connection));
}

}  // namespace ramify::tree::net
