#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/range_set.h"
#include "tree/net/mux.h"

namespace ramify::tree {

// Identifies one of a tree member's links. Children are numbered from 1.
enum class Neighbour : std::uint32_t { parent };

// The links of one member of the tree (the launcher or an agent), and the hosts reached by each.
class RoutingTable {
 public:
  // `self` is unset for the root. What the root sends up is discarded.
  explicit RoutingTable(std::optional<HostId> self);

  std::optional<HostId> self() const { return self_; }
  bool is_root() const { return !self_; }

  Neighbour add_child(Range subtree);
  // Stops routing these hosts through `child`.
  void detach(Neighbour child, Range hosts) { peer(child).hosts.erase(hosts); }
  void remove(Neighbour child);

  net::Mux& mux(Neighbour neighbour) { return peer(neighbour).mux; }
  const HostSet& hosts_behind(Neighbour child) const { return peers_[number(child)].hosts; }
  Neighbour next_hop(HostId host) const;
  std::vector<Neighbour> children_with(const HostSet& hosts) const;

  void send_up(net::Stream stream, net::CreditedMessage message);
  void send_down(net::Stream stream, const net::CreditedMessage& message);
  // Sends on every link except `source`.
  void flood(net::Stream stream, const net::CreditedMessage& message,
             std::optional<Neighbour> source);

 private:
  struct Peer {
    HostSet hosts;
    net::Mux mux;
  };

  Peer& peer(Neighbour neighbour) { return peers_[number(neighbour)]; }

  std::optional<HostId> self_;
  std::deque<Peer> peers_;
};

}  // namespace ramify::tree
