#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/event_loop.h"
#include "pmi/local_world.h"
#include "pmi/pmix/workarounds/protocol.h"

namespace ramify::pmi::pmix::server {

// Follows the connections of this host's ranks to libpmix, and keeps its count of them right.
//
// libpmix stops waiting for a rank only when it loses that rank's connection. So for a rank that
// has died without one, this connects in its name and hangs up.
class Clients {
 public:
  Clients(EventLoop& loop, const LocalWorld& world, std::uint16_t port)
      : loop_(loop), world_(world), port_(port) {}

  // Takes a rank's first message, which is the model for those that this class sends.
  void on_handshake(const workarounds::Handshake& handshake, std::string_view message);
  Status on_connected(Rank rank);
  void on_finalized(Rank rank);
  // Returns whether the rank is left without a client.
  bool on_lost(Rank rank);
  void on_death(Rank rank);
  bool is_dead(Rank rank) const { return dead_.contains(rank); }

 private:
  void remove(Rank rank);
  void connect_as(Rank rank);

  EventLoop& loop_;
  const LocalWorld& world_;
  std::uint16_t port_;
  // A count, because libpmix may report a lost client after the rank's next program has connected.
  std::map<Rank, int> connections_;
  RankSet uncounted_;  // libpmix has lost these ranks' last clients.
  RankSet dead_;
  std::string handshake_;
  std::map<Rank, FdWatcher> own_connections_;
};

}  // namespace ramify::pmi::pmix::server
