#include "tree/net/listener.h"

#include "tree/net/tcp.h"

namespace ramify::tree::net {

Listener::Listener(EventLoop& loop, Fd socket, std::function<void(Fd)> on_accept)
    : socket_(loop, std::move(socket)), pause_(loop), on_accept_(std::move(on_accept)) {
  socket_.when_readable([this] { accept(); });
}

std::uint16_t Listener::port() const { return local_port(socket_.fd()); }

void Listener::accept() {
  Fd connection = accept_connection(socket_.fd());
  if (!connection && (errno == EMFILE || errno == ENFILE)) {
    pause_.after(Duration(100), [this] { accept(); });  // The socket stays readable: do not spin.
    return;
  }
  socket_.when_readable([this] { accept(); });
  if (connection) on_accept_(std::move(connection));
}

}  // namespace ramify::tree::net
