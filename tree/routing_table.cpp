#include "tree/routing_table.h"

#include <utility>

namespace ramify::tree {

RoutingTable::RoutingTable(std::optional<HostId> self) : self_(self), peers_(1) {
  if (is_root()) mux(Neighbour::parent).close();
}

Neighbour RoutingTable::add_child(Range subtree) {
  peers_.emplace_back().hosts.insert(subtree);
  return static_cast<Neighbour>(peers_.size() - 1);
}

void RoutingTable::remove(Neighbour child) {
  peer(child).hosts = {};
  mux(child).close();
}

Neighbour RoutingTable::next_hop(HostId host) const {
  for (std::uint32_t i = 1; i < peers_.size(); ++i) {
    if (peers_[i].hosts.contains(host)) return Neighbour{i};
  }
  return Neighbour::parent;
}

std::vector<Neighbour> RoutingTable::children_with(const HostSet& hosts) const {
  std::vector<Neighbour> children;
  for (std::uint32_t i = 1; i < peers_.size(); ++i) {
    if (peers_[i].hosts.intersects(hosts)) children.push_back(Neighbour{i});
  }
  return children;
}

void RoutingTable::send_up(net::Stream stream, net::CreditedMessage message) {
  mux(Neighbour::parent).send(stream, std::move(message));
}

void RoutingTable::send_down(net::Stream stream, const net::CreditedMessage& message) {
  flood(stream, message, Neighbour::parent);
}

void RoutingTable::flood(net::Stream stream, const net::CreditedMessage& message,
                         std::optional<Neighbour> source) {
  for (std::uint32_t i = 0; i < peers_.size(); ++i) {
    if (Neighbour{i} != source) peers_[i].mux.send(stream, message);
  }
}

}  // namespace ramify::tree
