#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "launcher/controller/client_table.h"
#include "launcher/controller/node_manager.h"
#include "tree/net/listener.h"
#include "tree/net/message_link.h"

namespace ramify::controller {

// The controller's port, and its links to commands and daemons. This is the shell of ClientTable.
class ClientLinks {
 public:
  struct Events {
    // The route is set only for a daemon's registration.
    std::function<void(ClientId, RpcRequest, const NodeManager::Route&)> on_request;
    std::function<void(ClientId, const Error&)> on_disconnect;
    std::function<void(ClientId, bool is_away)> set_away;
    std::function<bool(ClientId)> is_daemon;
    std::function<void(const std::string&)> log;
  };

  ClientLinks(EventLoop& loop, Fd listener, const tree::net::Secret& secret, std::size_t nodes,
              Events events);

  void send(ClientId client, const RpcResponse& response) { table().send(client, response); }
  void disconnect(ClientId client) { table().disconnect(client); }
  void after_cycle();
  // Calls `done` once the clients that are away have fetched their responses, or are overdue.
  void when_delivered(Callback done) { on_delivered_ = std::move(done); }

 private:
  ClientTable::Actions actions();
  ClientTable& table();
  void on_accept(Fd socket);
  void pass_on(ClientId client, LinkId id, RpcRequest request);
  void update();

  EventLoop& loop_;
  tree::net::Secret secret_;
  Events events_;
  ClientTable table_;
  tree::net::Listener listener_;
  std::map<LinkId, tree::net::MessageLink> links_;
  std::uint64_t links_accepted_ = 0;
  Timer next_update_{loop_};
  std::optional<TimePoint> update_due_;
  Callback on_delivered_;
};

}  // namespace ramify::controller
