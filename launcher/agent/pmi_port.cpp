#include "launcher/agent/pmi_port.h"

#include <unistd.h>

#include <utility>

#include "tree/net/peer_user.h"
#include "tree/net/tcp.h"

namespace ramify::agent {

PmiPort::PmiPort(EventLoop& loop, Fd listener, Events events)
    : loop_(loop), listener_(loop, std::move(listener)), events_(std::move(events)) {
  listener_.when_readable([this] { accept_caller(); });
}

std::string PmiPort::address() const {
  return fmt::format("127.0.0.1:{}", tree::net::local_port(listener_.fd()));
}

void PmiPort::accept_caller() {
  listener_.when_readable([this] { accept_caller(); });
  Fd socket = tree::net::accept_connection(listener_.fd());
  if (!socket) return;
  const auto user = tree::net::peer_user(socket.get());
  if (!user) {
    events_.on_refused({fmt::format("its user is unknown, since {}", user.error().message)});
  } else if (*user != geteuid()) {
    events_.on_refused({fmt::format("it came from another user, uid {}", *user)});
  } else {
    read_handshake(callers_.insert(callers_.end(), {FdWatcher(loop_, std::move(socket)), {}}));
  }
}

void PmiPort::read_handshake(std::list<Caller>::iterator caller) {
  const ReadResult result = read_some(caller->socket.fd());
  Status status = caller->handshake.receive(result.data).map([&](std::string_view reply) {
    write_all(caller->socket.fd(), reply);  // One short line always fits in a new socket.
  });
  if (status && caller->handshake.id()) {
    status = events_.on_client(caller->socket.release(), caller->handshake);
  } else if (status && !result.ended) {
    caller->socket.when_readable([this, caller] { read_handshake(caller); });
    return;
  }
  if (!status) events_.on_refused(status.error());
  callers_.erase(caller);
}

}  // namespace ramify::agent
