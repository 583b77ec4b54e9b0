#pragma once

#include <optional>
#include <vector>

#include "launcher/controller/bounded_wait.h"
#include "launcher/controller/first_release_adapter.h"
#include "launcher/controller/node_wait.h"
#include "launcher/controller/pruner.h"
#include "launcher/controller/reconnect_wait.h"
#include "launcher/controller/reload_manager.h"
#include "launcher/controller/rpc_handler.h"

namespace ramify::controller {

// All that a controller decides: requests and reports go in, and responses and commands come out.
// Its only I/O is the database, and it reads no clock. server.cpp is its shell, and the simulator
// is another.
//
// The shell calls advance_to() before each event, and run_cycle() after each burst of events and
// whenever that is due. Events that arrive together thus share one pass and one transaction.
class Controller {
 public:
  struct Setup {
    const Inventory& inventory;
    proto::DaemonConfig daemon_template;  // What every daemon is told.
    NodeSet local;                        // The nodes on this machine.
    bool shutdown_only = false;  // It was started only to take the cluster down, and starts no job.
    bool keeps_trying_nodes = false;  // As NodeWait::keep_trying() says.
    bool has_predecessor = false;     // The cluster is not down, so daemons may be running.
    std::uint32_t lowest_job_id = 1;  // The database may have been lost, or be an older copy.
    std::optional<proto::ReloadState> reload;
  };

  // None of these may call back into the Controller.
  struct Actions {
    NodeManager::Actions nodes;  // Its `send` serves the other clients too.
    std::function<void(const std::string&)> log;
    std::function<void()>
        stop;  // The cluster is down. The responses of this cycle are still to be sent.
    // These two are as in ReloadManager::Actions.
    std::function<void(const proto::ReloadRequest&)> check_reload;
    std::function<void(proto::ReloadState)> replace;
  };

  Controller(Setup setup, Database& database, Time now, Actions actions);

  void advance_to(Time now) { manager_.advance_to(now); }
  // `route` matters only for a daemon's registration.
  void on_request(ClientId client, RpcRequest request, const NodeManager::Route& route = {});
  void on_disconnect(ClientId client, const Error& error);
  // The client has been told to come back later, or has come back.
  void set_away(ClientId client, bool is_away) { rpc_handler_.set_away(client, is_away); }
  void shut_down(const std::string& caller);
  // Returns when it is next due.
  Time run_cycle();

  JobManager& jobs() { return manager_; }
  NodeManager& nodes() { return node_manager_; }
  ReloadManager& reloads() { return reloads_; }
  bool is_shutting_down() const { return is_shutting_down_; }

 private:
  JobManager::Actions manager_actions();
  NodeManager::Actions node_actions();
  void send(ClientId client, const RpcResponse& response) const;
  void dispatch(ClientId client, const RpcRequest& request, const NodeManager::Route& route);
  ReloadManager::Actions reload_actions();
  void resume_after_reload(const proto::ReloadState& state);
  void on_command(ClientId client, const RpcRequest& request);
  void on_report(NodeId node, const RpcRequest& report);
  Time decide();
  Time commit();
  Status save();
  Status check_reload_is_possible() const;
  void finish_shutdown();

  Database& database_;
  Actions actions_;
  bool shutdown_only_;
  FirstReleaseAdapter adapter_;
  ResponseQueue responses_;
  JobManager manager_;
  NodeManager node_manager_;
  RpcHandler rpc_handler_{manager_, database_, node_manager_, responses_};
  Pruner pruner_{manager_, database_, responses_, actions_.log};
  NodeWait node_wait_{manager_, node_manager_, responses_};
  ReloadManager reloads_{responses_, reload_actions()};
  ReconnectWait reconnect_wait_;

  BoundedWait answer_wait_{answer_time};  // For the answers to a cycle's offers.
  BoundedWait save_wait_{Duration(50)};   // For more changes, while nobody waits for those so far.
  // Queued jobs should get the best nodes, and not those that happen to come up first.
  Time startup_wait_end_;
  std::vector<ClientId> down_clients_;
  bool is_shutting_down_ = false;
  std::optional<std::string> shutdown_caller_;  // Set until the jobs have been cancelled.
};

}  // namespace ramify::controller
