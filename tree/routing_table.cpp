#include "tree/routing_table.h"

#include <utility>

namespace ramify::tree {
namespace {

void repeat(std::vector<net::Delivery> messages, net::Mux& link) {
  for (auto& [stream, message] : messages) {
    if (Stamp::of(message.bytes).value().number != 0) link.send(stream, std::move(message));
  }
}

}  // namespace

RoutingTable::RoutingTable(std::optional<HostId> self, bool heals)
    : self_(self), heals_(heals), peers_(1) {
  if (heals) mux(Neighbour::parent).retain_messages();
  if (is_root()) mux(Neighbour::parent).close();
}

Neighbour RoutingTable::add_child(Range subtree, const Bytes& greeting) {
  const Neighbour former = next_hop(HostId{subtree.first});
  const auto child = static_cast<Neighbour>(peers_.size());
  Peer& added = peers_.emplace_back();
  added.hosts.insert(subtree);
  if (heals_) added.mux.retain_messages();
  if (!greeting.empty()) send_to_neighbour(child, net::Stream::control, {greeting});
  if (former == Neighbour::parent) return child;

  added.hosts = added.hosts & hosts_behind(former);
  detach(former, subtree);
  if (heals_) repeat(mux(former).unreleased(), added.mux);
  return child;
}

void RoutingTable::remove(Neighbour child) {
  peer(child).hosts = {};
  mux(child).close();
}

HostSet RoutingTable::hosts_of(const Sender& sender) const {
  if (!sender.origin) return hosts_behind(sender.link);
  return HostSet({number(*sender.origin), number(*sender.origin) + 1});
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

void RoutingTable::send_to_neighbour(Neighbour neighbour, net::Stream stream,
                                     net::CreditedMessage message) {
  if (heals_) message = Stamp().add_to(std::move(message));
  mux(neighbour).send(stream, std::move(message));
}

void RoutingTable::send_up(net::Stream stream, net::CreditedMessage message) {
  if (heals_ && self_) message = sequencer_.next(stream, *self_).add_to(std::move(message));
  mux(Neighbour::parent).send(stream, std::move(message));
}

// In a tree that heals, an agent has relayed the message before it reads it.
void RoutingTable::send_down(net::Stream stream, const net::CreditedMessage& message) {
  if (!heals_) {
    send_on_all_links(stream, message, Neighbour::parent);
  } else if (is_root()) {
    const Stamp stamp = sequencer_.next(stream, Stamp::every_host);
    relay_down(stamp.host, {stream, stamp.add_to(message)});
  }
}

// In a tree that heals, a flood goes to the root first, and so comes back to its origin too.
void RoutingTable::flood(net::Stream stream, const net::CreditedMessage& message,
                         std::optional<Neighbour> source) {
  if (!heals_) {
    send_on_all_links(stream, message, source);
  } else if (is_root()) {
    send_down(stream, message);
  } else if (!source) {
    send_up(stream, message);
  }
}

// A message for a lost host is dropped, or it would bounce between two members for ever.
void RoutingTable::send_toward(HostId host, net::Stream stream, net::CreditedMessage message,
                               std::optional<Neighbour> source) {
  if (!heals_) {
    if (const Neighbour next = next_hop(host); next != source)
      mux(next).send(stream, std::move(message));
  } else if (is_root()) {
    relay_down(host, {stream, sequencer_.next(stream, host).add_to(std::move(message))});
  } else {
    send_up(stream, std::move(message));
  }
}

void RoutingTable::send_on_all_links(net::Stream stream, const net::CreditedMessage& message,
                                     std::optional<Neighbour> except) {
  for (std::uint32_t i = 0; i < peers_.size(); ++i) {
    if (Neighbour{i} != except) peers_[i].mux.send(stream, message);
  }
}

void RoutingTable::relay_down(HostId destination, const net::Delivery& delivery) {
  if (destination == Stamp::every_host) {
    send_on_all_links(delivery.stream, delivery.message, Neighbour::parent);
  } else if (const Neighbour next = next_hop(destination); next != Neighbour::parent) {
    mux(next).send(delivery.stream, delivery.message);
  }
}

// A repetition is relayed too. The root must keep it for as long as a host below may lack it.
Result<std::optional<Sender>> RoutingTable::accept(Neighbour from, net::Delivery& delivery) {
  if (!heals_) return Sender{from};
  const auto stamp = Stamp::of(delivery.message.bytes);
  if (!stamp) return fail("it sent a truncated message");
  Sender sender{from};
  if (stamp->number != 0 && from == Neighbour::parent) {
    relay_down(stamp->host, delivery);
    if (stamp->host != Stamp::every_host && stamp->host != self_) return std::nullopt;
    if (!sequencer_.is_new(delivery.stream, root_address, stamp->number)) return std::nullopt;
  } else if (stamp->number != 0) {
    mux(Neighbour::parent).send(delivery.stream, delivery.message);
    if (!is_root() || given_up_.contains(stamp->host)) return std::nullopt;
    if (!sequencer_.is_new(delivery.stream, stamp->host, stamp->number)) return std::nullopt;
    sender.origin = stamp->host;
  }
  Bytes& bytes = delivery.message.bytes;
  bytes = bytes.slice(0, bytes.size() - Stamp::size);
  return sender;
}

void RoutingTable::replace_parent() {
  net::Mux& link = mux(Neighbour::parent);
  std::vector<net::Delivery> unreleased = link.unreleased();
  link.reset();
  repeat(std::move(unreleased), link);
}

void RoutingTable::give_up(HostId host) {
  peer(next_hop(host)).hosts.erase(host);
  given_up_.insert(host);
}

}  // namespace ramify::tree
