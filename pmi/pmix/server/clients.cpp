#include "pmi/pmix/server/clients.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "pmi/pmix/info.h"
#include "pmi/pmix/server/registration.h"

namespace ramify::pmi::pmix::server {

void Clients::on_handshake(const workarounds::Handshake& handshake, std::string_view message) {
  if (!handshake_.empty() || handshake.name_space != world_.name_space) return;
  handshake_ = message;
  for (const Rank rank : dead_.members()) connect_as(rank);
}

Status Clients::on_connected(Rank rank) {
  const bool was_uncounted = uncounted_.contains(rank) || connections_[rank] > 0;
  uncounted_.erase(rank);
  ++connections_[rank];
  if (!was_uncounted) return {};
  return restore_local_size(world_, world_.local_ranks.size() - (uncounted_ & dead_).size());
}

void Clients::on_finalized(Rank rank) {
  if (--connections_[rank] == 0 && is_dead(rank)) connect_as(rank);
}

bool Clients::on_lost(Rank rank) {
  int& connections = connections_[rank];
  if (connections == 0 || --connections > 0) return false;
  uncounted_.insert(rank);
  if (is_dead(rank)) remove(rank);
  return true;
}

void Clients::on_death(Rank rank) {
  dead_.insert(rank);
  if (uncounted_.contains(rank)) {
    remove(rank);
  } else if (connections_[rank] == 0 && !handshake_.empty()) {
    connect_as(rank);
  }
}

// A fence that lists its members counts those that are registered. This must not come before
// libpmix has lost the connection, or it would go on counting the rank in other fences.
void Clients::remove(Rank rank) {
  const pmix_proc_t process = pmix_process(world_.name_space, rank);
  libpmix().deregister_client(&process, [](pmix_status_t, void*) {}, nullptr);
}

// In a handshake the rank follows the namespace and its NUL.
void Clients::connect_as(Rank rank) {
  std::string message = handshake_;
  const std::uint32_t encoded = htonl(number(rank));
  std::memcpy(&message.at(message.find(world_.name_space) + world_.name_space.size() + 1), &encoded,
              sizeof encoded);
  Fd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in server{
      .sin_family = AF_INET, .sin_port = htons(port_), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&server), sizeof server) != 0)
    return;
  write_all(connection.get(), message);
  // libpmix writes its answer in two parts, and counts the client only if both succeed.
  constexpr int answer_size = 8;
  setsockopt(connection.get(), SOL_SOCKET, SO_RCVLOWAT, &answer_size, sizeof answer_size);
  own_connections_.try_emplace(rank, loop_, std::move(connection))
      .first->second.when_readable([this, rank] { own_connections_.erase(rank); });
}

}  // namespace ramify::pmi::pmix::server
