#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "launcher/controller/node_manager.h"

namespace ramify::controller {

// Waits for the nodes to come up, on behalf of 'ramify up' and 'ramify reload'. It does no I/O.
class NodeWait {
 public:
  using Log = std::function<void(const std::string&)>;

  NodeWait(const JobManager& manager, NodeManager& node_manager, ResponseQueue& responses)
      : manager_(manager),
        node_manager_(node_manager),
        responses_(responses),
        known_absent_(manager.inventory().none()) {}

  // The client is answered when each node has come up or failed to.
  void add_up(ClientId client);
  // The same, but it waits only briefly for a node that was absent before, and not long for any.
  void add_reload(ClientId client, proto::ReloadResult result);
  void set_known_absent(NodeId node) { known_absent_.insert(node); }
  // For 'ramify up --foreground': tries the nodes again soon, and logs which have yet to come up.
  void keep_trying(Log log);
  void on_disconnect(ClientId client) { clients_.erase(client); }

  // Returns when it is next due.
  Time process_timers();

 private:
  struct Client {
    Time since;
    std::optional<proto::ReloadResult> reload;
    bool was_notified = false;
  };

  Time answer_clients();
  Time end_of_wait(const Client& client, const NodeSet& awaited) const;
  void retry();

  const JobManager& manager_;
  NodeManager& node_manager_;
  ResponseQueue& responses_;
  std::map<ClientId, Client> clients_;
  NodeSet known_absent_;

  Log log_;
  Time next_retry_ = never;
  Duration retry_interval_ = std::chrono::seconds(1);
  std::string last_logged_;
};

}  // namespace ramify::controller
