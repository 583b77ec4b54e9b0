#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/error.h"
#include "tree/routing_table.h"
#include "tree/send_queue.h"

namespace ramify::tree {

inline constexpr HostId root_address{max_hosts};  // The root is no host, but gets letters too.

// Letters of any size from one host to another, routed along the tree in pages.
class Router {
 public:
  using OnMessage = std::function<void(HostId from, std::string message)>;

  Router(RoutingTable& routes, OnMessage on_message);

  // Nothing is sent until the tree is complete, since routes may still change.
  void open() { queue_.open(); }
  void flush() { queue_.flush(); }

  void send(HostId to, const Bytes& message);
  Status receive(Neighbour from, net::CreditedMessage fragment);

 private:
  HostId address() const { return routes_.self().value_or(root_address); }

  RoutingTable& routes_;
  OnMessage on_message_;
  SendQueue queue_;
  std::map<HostId, std::string> partial_;
};

}  // namespace ramify::tree
