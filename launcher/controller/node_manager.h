#pragma once

#include "launcher/controller/bootstrap_planner.h"
#include "launcher/controller/job_manager.h"
#include "launcher/controller/responses.h"

namespace ramify::controller {

// Starts node daemons, knows how to reach each, and decides when a silent one is lost. It does no
// I/O and reads no clock.
class NodeManager {
 public:
  using Helper = BootstrapPlanner::Helper;

  struct Actions {
    std::function<void(ClientId, const RpcResponse&)> send;
    std::function<void(ClientId)> disconnect;
    std::function<void(const proto::DaemonConfig&)> start_daemon;
    // Calls on_probe_refused() later, if the daemon's host says that nothing listens there.
    std::function<void(NodeId, const proto::NodeEndpoint&)> probe;
  };

  // The two ends of a daemon's connection.
  struct Route {
    std::string daemon;
    std::string controller;
  };

  // `daemon_template` is what every daemon is told. `local` holds the nodes on this machine.
  NodeManager(JobManager& manager, proto::DaemonConfig daemon_template, NodeSet local,
              Actions actions);

  void on_registration(ClientId client, const proto::NodeRegistration& registration,
                       const Route& route);
  // Whether the daemons start as tasks of another resource manager.
  bool daemons_are_tasks() const;
  std::optional<NodeId> node_of(ClientId client) const;
  void on_host_status(NodeId node, const proto::HostStatus& status) {
    connections_[number(node)].host = status;
  }
  void on_start_result(Helper helper, const proto::DaemonStartResult& result);
  void on_disconnect(ClientId client, const Error& error);
  void on_probe_refused(NodeId node, std::uint32_t port);

  // Starts a daemon for each of these nodes that is down or not responding.
  void restart_daemons(const NodeSet& nodes);
  // Returns when it is next due.
  Time process_timers();
  // The nodes whose daemons are being started, or are expected to reconnect.
  NodeSet awaited() const;
  NodeSet nodes_in_state(NodeState state) const;

  void send_command(NodeId node, const proto::NodeCommand& command) const;
  proto::NodeEndpoint endpoint_of(NodeId node) const;
  const std::string& machine_of(NodeId node) const { return connections_[number(node)].machine; }
  const proto::HostStatus& host_status_of(NodeId node) const {
    return connections_[number(node)].host;
  }
  const proto::ControllerEndpoint& endpoint() const { return daemon_template_.controller(); }

  void give_up_silent_nodes(const std::string& reason);
  void stop_daemons();
  bool is_empty() const { return nodes_.empty(); }

 private:
  struct NodeConnection {
    std::optional<ClientId> client;
    ClientId latest_client{};
    std::string address;  // Empty on the controller's machine.
    std::uint32_t port = 0;
    std::string machine;
    proto::HostStatus host;
    std::uint32_t cpu_offset = 0;
  };

  void on_silent(NodeId node, const std::string& reason);
  void count_silence();
  void start_daemon(Helper helper, NodeId node) const;
  void send(ClientId client, const proto::NodeCommand& command) const;
  void stop_daemon(ClientId client) const;

  JobManager& manager_;
  const Inventory& inventory_;
  proto::DaemonConfig daemon_template_;
  NodeSet local_;
  std::uint32_t local_cpus_ = 0;
  Actions actions_;
  BootstrapPlanner planner_;
  std::vector<NodeConnection> connections_;
  std::map<ClientId, NodeId> nodes_;
  std::string own_address_ = "127.0.0.1";  // The controller's, as the other nodes know it.

  Time next_restart_ = manager_.now();
  Time restart_expected_at_;
  Time stop_expecting_at_;
  // Silence is counted in ticks, so that a controller which was stopped, or whose clock was set,
  // does not give up a node before the node could answer.
  std::map<NodeId, Duration> silent_for_;
  Time last_tick_;
  bool is_stopping_ = false;
};

}  // namespace ramify::controller
