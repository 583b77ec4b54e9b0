#include "launcher/step/control_socket.h"

#include <unistd.h>

#include "base/abstract_socket.h"
#include "base/error.h"
#include "base/random.h"

namespace ramify::step {
namespace {

constexpr std::size_t max_query_bytes = 1024;
constexpr std::size_t max_clients = 64;

}  // namespace

std::string control_socket_prefix() { return fmt::format("ramify/step/{}/", geteuid()); }

// The name is random, so that nobody can take it first.
ControlSocket::ControlSocket(EventLoop& loop, OnQuery on_query)
    : loop_(loop), on_query_(std::move(on_query)) {
  Fd socket = open_local_socket();
  if (socket && AbstractAddress(control_socket_prefix() + random_hex(8)).bind_socket(socket) &&
      listen(socket.get(), SOMAXCONN) == 0) {
    listener_.emplace(loop, std::move(socket), std::bind_front(&ControlSocket::accept, this));
  }
}

void ControlSocket::accept(Fd socket) {
  if (!trusted_peer(socket)) return;
  if (clients_.size() >= max_clients) clients_.erase(clients_.begin());
  clients_.emplace(++client_count_, Client{FdWatcher(loop_, std::move(socket))});
  read(client_count_);
}

void ControlSocket::read(std::uint64_t id) {
  Client& client = clients_.at(id);
  const ReadResult result = read_some(client.socket.fd());
  client.query += result.data;
  proto::InspectQuery query;
  if (!result.ended && client.query.size() <= max_query_bytes) {
    client.socket.when_readable([this, id] { read(id); });
  } else if (!result.ended || !deserialize(client.query, query)) {
    clients_.erase(id);
  } else {
    on_query_(query, [this, id](const proto::InspectResponse& response) {
      if (!clients_.contains(id)) return;
      clients_.at(id).unsent = serialize(response);
      write(id);
    });
  }
}

void ControlSocket::write(std::uint64_t id) {
  Client& client = clients_.at(id);
  const auto written = write_some(client.socket.fd(), client.unsent.view());
  if (!written || *written == client.unsent.size()) {
    clients_.erase(id);
    return;
  }
  client.unsent = client.unsent.slice(*written);
  client.socket.when_writable([this, id] { write(id); });
}

}  // namespace ramify::step
