#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/error.h"
#include "tree/routing_table.h"
#include "tree/send_queue.h"

namespace ramify::tree {

// Point-to-point messages of any size between members of the tree. A message is split into
// fragments, which are routed along the tree's links.
class Router {
 public:
  using OnMessage = std::function<void(HostId from, std::string message)>;

  Router(RoutingTable& routes, OnMessage on_message);

  // Starts sending. Call it when the tree is complete, since routes may change until then.
  void open() { queue_.open(); }
  // Sends the fragments that were waiting for credit.
  void flush() { queue_.flush(); }

  void send(HostId to, const Bytes& message);
  Status receive(Neighbour from, net::CreditedMessage fragment);

 private:
  RoutingTable& routes_;
  OnMessage on_message_;
  SendQueue queue_;
  std::map<HostId, std::string> partial_;  // Incomplete messages, by sender.
};

}  // namespace ramify::tree
