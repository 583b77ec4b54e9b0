#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/range_set.h"
#include "tree/net/mux.h"
#include "tree/sequencer.h"

namespace ramify::tree {

// Identifies one of a tree member's links. Children are numbered from 1.
enum class Neighbour : std::uint32_t { parent };

// Where a message has come from.
struct Sender {
  Neighbour link;
  std::optional<HostId> origin;  // Known only to the root of a tree that heals.
};

// The links of one member of the tree (the launcher or an agent), and the hosts reached by each.
//
// In a tree that heals, every message runs from a host to the root, or from the root to hosts. The
// members in between only relay it, and so hold nothing that could be lost with them. Links keep a
// message until it has arrived, a new link repeats what the old one kept, and the two ends drop
// what they have had before.
class RoutingTable {
 public:
  // `self` is unset for the root. What the root sends up is discarded.
  explicit RoutingTable(std::optional<HostId> self, bool heals = false);

  std::optional<HostId> self() const { return self_; }
  HostId address() const { return self_.value_or(root_address); }
  bool is_root() const { return !self_; }
  bool heals() const { return heals_; }

  // If another child has led to the subtree, the new one takes its place. The `greeting`, unless it
  // is empty, is its first control message.
  Neighbour add_child(Range subtree, const Bytes& greeting = {});
  // Stops routing these hosts through `child`.
  void detach(Neighbour child, Range hosts) { peer(child).hosts.erase(hosts); }
  void remove(Neighbour child);

  net::Mux& mux(Neighbour neighbour) { return peer(neighbour).mux; }
  const HostSet& hosts_behind(Neighbour child) const { return peers_[number(child)].hosts; }
  // The hosts for which a child's message speaks.
  HostSet hosts_of(const Sender& sender) const;
  Neighbour next_hop(HostId host) const;
  std::vector<Neighbour> children_with(const HostSet& hosts) const;

  // The message is of no use to anyone else, and is lost with the link.
  void send_to_neighbour(Neighbour neighbour, net::Stream stream, net::CreditedMessage message);
  void send_up(net::Stream stream, net::CreditedMessage message);
  void send_down(net::Stream stream, const net::CreditedMessage& message);
  // These two never send a message back to its `source`. The first reaches every member.
  void flood(net::Stream stream, const net::CreditedMessage& message,
             std::optional<Neighbour> source);
  void send_toward(HostId host, net::Stream stream, net::CreditedMessage message,
                   std::optional<Neighbour> source = std::nullopt);

  // Every message passes through this first. It returns nothing for one that is only relayed, or
  // that has come before.
  Result<std::optional<Sender>> accept(Neighbour from, net::Delivery& delivery);

  // The rest is for a tree that heals. An agent calls the first before it attaches a new parent.
  void replace_parent();
  bool has_heard_from(HostId host) const { return sequencer_.has_heard_from(host); }
  // The root sends the host nothing more, and drops whatever may still come from it.
  void give_up(HostId host);

 private:
  struct Peer {
    HostSet hosts;
    net::Mux mux;
  };

  Peer& peer(Neighbour neighbour) { return peers_[number(neighbour)]; }
  void send_on_all_links(net::Stream stream, const net::CreditedMessage& message,
                         std::optional<Neighbour> except);
  void relay_down(HostId destination, const net::Delivery& delivery);

  std::optional<HostId> self_;
  bool heals_;
  std::deque<Peer> peers_;
  Sequencer sequencer_;
  HostSet given_up_;
};

}  // namespace ramify::tree
