#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/range_set.h"
#include "tree/net/mux.h"

namespace ramify::tree {

// The other end of one of a node's links. Children count from 1.
enum class Neighbour : std::uint32_t { parent };

// One member of the tree, the launcher or an agent: its links, and which hosts lie behind each.
class RoutingTable {
 public:
  // The root is no host, and what it sends upwards is discarded.
  explicit RoutingTable(std::optional<HostId> self);

  std::optional<HostId> self() const { return self_; }
  bool is_root() const { return !self_; }

  Neighbour add_child(Range subtree);
  // The hosts are no longer reached through `child`.
  void detach(Neighbour child, Range hosts) { peer(child).hosts.erase(hosts); }
  void remove(Neighbour child);

  net::Mux& mux(Neighbour neighbour) { return peer(neighbour).mux; }
  const HostSet& hosts_behind(Neighbour child) const { return peers_[number(child)].hosts; }
  Neighbour next_hop(HostId host) const;
  std::vector<Neighbour> children_with(const HostSet& hosts) const;

  void send_up(net::Stream stream, net::CreditedMessage message);
  void send_down(net::Stream stream, const net::CreditedMessage& message);
  // Sends on every link but the one that the parcel came by.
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
