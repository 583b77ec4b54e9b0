#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "launcher/controller/responses.h"

namespace ramify::controller {

// Holds back the requests to a new controller for the moment that its predecessor's daemons and
// launchers need to reconnect. So no command sees a node as absent, or signals a step that cannot
// be reached. It does no I/O.
class ReconnectWait {
 public:
  using Requests = std::vector<std::pair<ClientId, RpcRequest>>;

  void expect_node(std::string name) { nodes_.insert(std::move(name)); }
  void expect_step(std::string token) { steps_.insert(std::move(token)); }
  // Begins the wait, unless nobody is expected.
  void begin(Time now);

  bool is_active() const { return end_ != never; }
  Time end() const { return end_; }
  bool is_over(Time now) const;

  void on_registration(const std::string& node) { nodes_.erase(node); }
  void hold(ClientId client, const RpcRequest& rpc);
  void on_disconnect(ClientId client);
  // Ends the wait, and returns the requests with those of the launchers first.
  Requests release();

 private:
  std::set<std::string> nodes_;
  std::set<std::string> steps_;
  std::set<ClientId> launchers_;
  Requests held_;
  Time end_ = never;
};

}  // namespace ramify::controller
